//! `explain` within one thread, on workloads with planted slow calls.

use serde_json::Value;

use crate::support::*;

fn slowest(function: &str) -> String {
    Sample::unpack("stalls").run(&format!("explain {function} --top 1")).succeeds().stdout
}

#[test]
fn a_rare_branch_is_named_with_its_line() {
    let source = include_str!("../../samples/workloads/stalls/stalls.c");
    let call = source
        .lines()
        .position(|line| {
            line.trim().starts_with("rebuild_tiers(") || line.contains(") rebuild_tiers(")
        })
        .unwrap()
        + 1;
    let text = slowest("price_order");
    assert!(
        text.contains("10,000 calls")
            && text.contains("call 4,242 ")
            && text.contains("it ran rebuild_tiers"),
        "{text}"
    );
    assert!(
        [call - 1, call]
            .iter()
            .any(|line| text.contains(&format!("stalls.c:{line} in price_order"))),
        "{text}"
    );
}

#[test]
fn a_page_fault_is_named() {
    let text = slowest("journal_order");
    assert!(text.contains("call 6,401 ") && text.contains("cause: a page fault"), "{text}");
}

#[test]
fn preemption_is_named() {
    let text = slowest("publish_order");
    assert!(text.contains("call 7,777 ") && text.contains("cause: preempted"), "{text}");
}

#[test]
fn the_export_has_just_the_slow_calls() {
    let sample = Sample::unpack("stalls");
    sample.run("explain perf.data -n 2 price_order -o slow.fxt").succeeds();
    let timeline = Timeline::parse(&sample.read("slow.fxt"));
    assert_eq!(
        [timeline.named("price_order").count(), timeline.named("rebuild_tiers").count()],
        [2, 1]
    );
    sample.run("explain price_ordr").fails(1, "price_order");
}

#[test]
fn a_tail_call_belongs_to_the_call_and_a_cut_call_to_no_figure() {
    let code = "main: call f\n @again: jmp main\n f: jz g; ret\n g: ret";
    let sample = Sample::build(
        code,
        "psb; pge f; tnt 0; tip @again; tnt 01; tnt 01; tnt 1; wait 9000; tnt 1; tnt 0",
    );
    let text = sample.run("explain f -n 1").succeeds().stdout;
    assert!(
        text.contains("f: 3 calls") && text.contains("2 more, ") && text.contains("it ran g"),
        "{text}"
    );
}

const SERVER: &str = "
    main: call serve; call spin; jnz main; syscall
    serve: call dispatch; ret
    dispatch: jz @cheap; call scan
    @cheap: ret
    scan: nop
    @next: call step; jnz @next; ret
    step: ret
    spin: nop
    @again: jnz @again; ret";

/// One round of `main`. Its parts are what comes before `dispatch` returns, and `spin`'s branches.
fn round(dispatch: &str, spin: &str) -> String {
    format!("{dispatch}; tnt 1; tnt 1; {spin}; tnt 0; tnt 1; tnt 1;")
}

/// A round in which `scan` runs a loop of 40, and each of its two branches waits that long.
fn scanning(in_step: u64, in_scan: u64) -> String {
    let turn = format!("wait {in_step}; tnt 1; wait {in_scan}; tnt ");
    round(&format!("tnt 0; {} {turn}0; tnt 1", format!("{turn}1;").repeat(39)), "")
}

/// Nine usual rounds, and then these.
fn server(rounds: &[String]) -> Sample {
    let usual = round("tnt 1", "").repeat(9);
    Sample::build(SERVER, &format!("psb; pge main; {usual} {} tnt 1", rounds.concat()))
}

pub fn explained(sample: &Sample, arguments: &str) -> Value {
    let run = sample.run(format!("explain --json {arguments}").trim_end()).succeeds();
    serde_json::from_str(&run.stdout).unwrap()
}

fn kind_and_place(cause: &Value) -> String {
    format!("{} in {}", cause["kind"].as_str().unwrap(), cause["function"].as_str().unwrap())
}

fn first_cause(sample: &Sample, function: &str) -> String {
    kind_and_place(&explained(sample, function)["slowest"][0]["cause"])
}

#[test]
fn the_cause_is_the_deepest_place_but_no_mere_helper_of_a_loop() {
    assert_eq!(first_cause(&server(&[scanning(600, 200)]), "serve"), "callee in scan");
    assert_eq!(first_cause(&server(&[scanning(9000, 0)]), "serve"), "callee in step");
}

#[test]
fn a_callee_is_new_only_if_the_median_call_never_runs_it() {
    let code =
        "main: call f; jnz main\n f: call g; jz @out; call h\n @out: ret\n h: call g; ret\n g: ret";
    let usual = "tnt 1; tnt 1; tnt 1; tnt 1;".repeat(3);
    let script = format!("psb; pge main; {usual} tnt 1; tnt 0; wait 9000; tnt 1; tnt 1; tnt 1");
    let text = Sample::build(code, &script).run("explain f -n 1").succeeds().stdout;
    assert!(text.contains("more work in g") && !text.contains("it ran g"), "{text}");
}

#[test]
fn a_stall_is_told_from_more_work_by_the_instructions() {
    let sample = server(&[round("tnt 1; wait 9000", &"tnt 1;".repeat(90))]);
    assert_eq!(first_cause(&sample, "serve"), "stall in dispatch");
    assert_eq!(first_cause(&sample, "spin"), "own_code in spin");
    let spin = explained(&sample, "spin");
    assert_eq!([&spin["median"]["instructions"], &spin["slowest"][0]["instructions"]], [3, 93]);
}

#[test]
fn all_slow_calls_are_grouped_and_slower_than_chooses_them() {
    let stall = |time: u64| round(&format!("tnt 1; wait {time}"), "");
    let sample = server(&[stall(1000), scanning(0, 0), stall(2000), stall(30_000), scanning(0, 0)]);
    let causes = |flags: &str| {
        let explanation = explained(&sample, &format!("serve -n 1{flags}"));
        let describe =
            |it: &Value| format!("{} {} {}", it["calls"], kind_and_place(it), it["excess_ns"]);
        Vec::from_iter(explanation["causes"].as_array().unwrap().iter().map(describe))
    };
    // A scan has 81 more packets, which come 100 ns apart.
    assert_eq!(causes(""), ["3 stall in dispatch 33000", "2 callee in scan 16200"]);
    assert_eq!(causes(" --slower-than 9us"), ["1 stall in dispatch 30000"]);
    let text = sample.run("explain serve --slower-than 1s").succeeds().stdout;
    assert!(text.contains("No call took over 1.00 s") && !text.contains("cause"), "{text}");
    sample.run("explain serve --slower-than 9").fails(2, "with its unit");
}

#[test]
fn where_most_calls_are_slow_the_others_are_the_norm() {
    let sample = server(&vec![scanning(0, 0); 12]);
    let explanation = explained(&sample, "serve --slower-than 1us");
    assert_eq!([&explanation["slow_calls"], &explanation["median"]["duration_ns"]], [12, 300]);
    assert_eq!(kind_and_place(&explanation["causes"][0]), "callee in scan");
    let lone = explained(&server(&[scanning(9000, 0)]), "scan");
    assert_eq!(lone["slowest"][0]["compared"], false);
    assert_eq!(kind_and_place(&lone["slowest"][0]["cause"]), "callee in step");
}

#[test]
fn a_span_is_explained_like_a_call() {
    let sample = server(&[scanning(0, 300)]);
    let explanation = explained(&sample, "dispatch,spin -n 1 -o slow.fxt");
    assert_eq!([&explanation["calls"], &explanation["slowest"][0]["number"]], [10, 10]);
    assert_eq!(explanation["function"], "dispatch → spin");
    assert_eq!(kind_and_place(&explanation["slowest"][0]["cause"]), "callee in scan");
    assert_eq!(Timeline::parse(&sample.read("slow.fxt")).named("step").count(), 40);
    // From one entry to the next, which leaves the frame that it began in.
    assert_eq!(
        first_cause(&server(&[round("tnt 1", &"tnt 1;".repeat(90))]), "dispatch,dispatch"),
        "callee in spin"
    );
    sample.run("explain a,b,c").fails(1, "START,STOP");
}

#[test]
fn with_no_function_those_that_stand_out_are_listed() {
    let sample = Sample::unpack("stalls");
    let listed = explained(&sample, "-n 3");
    let names = listed["functions"].as_array().unwrap().iter().map(|it| &it["function"]);
    assert_eq!(Vec::from_iter(names), ["publish_order", "price_order", "journal_order"]);
    sample.run("explain -o slow.fxt").fails(1, "name a function");
}

#[test]
fn a_lone_word_is_the_recording_only_if_it_is_one() {
    let sample = server(&[scanning(0, 0)]);
    sample.write("serve", sample.read("program"));
    assert_eq!(explained(&sample, "serve")["function"], "serve");
    sample.run("explain typo.data").fails(1, "typo.data");
    std::fs::rename(sample.path("perf.data"), sample.path("mine")).unwrap();
    assert_eq!(explained(&sample, "mine")["functions"][0]["function"], "dispatch");
    sample.run("explain serve").fails(1, "perf.data");
}
