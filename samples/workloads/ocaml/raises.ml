(* OCaml raises by cutting the stack back to the newest handler, with no unwinder. Built with -g,
   [raise] ends in the runtime's RET and [raise_notrace] in an indirect jump. *)

exception Inner
exception Outer

(* After a call, this keeps it from being a tail call. *)
external keep : unit -> unit = "%opaque"

let rounds = 20
let[@inline never] mark_caught () = keep ()
let[@inline never] mark_caught_notrace () = keep ()
let[@inline never] mark_caught_from_c () = keep ()
let[@inline never] mark_inner_handler () = keep ()
let[@inline never] mark_outer_handler () = keep ()
let[@inline never] mark_caught_at_one_depth () = keep ()
let[@inline never] mark_caught_at_depth_1 () = keep ()
let[@inline never] mark_caught_at_depth_2 () = keep ()
let[@inline never] mark_caught_at_depth_3 () = keep ()
let[@inline never] mark_round_done () = keep ()
let[@inline never] fail error : unit = raise error
let[@inline never] fail_notrace error : unit = raise_notrace error
let[@inline never] pass_through action error = keep (action error)

let[@inline never] run_simple () =
  (try pass_through fail Inner with Inner -> keep (mark_caught ()));
  (try pass_through fail_notrace Inner with Inner -> keep (mark_caught_notrace ()));
  try ignore (int_of_string "not a number") with Failure _ -> keep (mark_caught_from_c ())

(* Its handler is entered for [Outer] too, does not match, and raises again. *)
let[@inline never] handle_inner error =
  try pass_through fail error with Inner -> keep (mark_inner_handler ())

let[@inline never] run_nested () =
  try
    handle_inner Inner;
    handle_inner Outer
  with Outer -> keep (mark_outer_handler ())

(* Five frames, of which only the second has a handler. *)
let[@inline never] rec try_at_one_depth depth =
  if depth = 5 then keep (fail Inner)
  else if depth <> 2 then keep (try_at_one_depth (depth + 1))
  else try try_at_one_depth (depth + 1) with Inner -> keep (mark_caught_at_one_depth ())

(* Three frames with a handler each. All but the outermost raise again. *)
let[@inline never] rec try_at_every_depth depth =
  try if depth = 3 then fail Inner else try_at_every_depth (depth + 1)
  with Inner ->
    (match depth with
    | 1 -> mark_caught_at_depth_1 ()
    | 2 -> mark_caught_at_depth_2 ()
    | _ -> mark_caught_at_depth_3 ());
    if depth > 1 then raise Inner

let[@inline never] main () =
  for _ = 1 to rounds do
    run_simple ();
    run_nested ();
    try_at_one_depth 1;
    try_at_every_depth 1;
    mark_round_done ()
  done

let () = main ()
