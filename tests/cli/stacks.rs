//! Control flow that is no plain call and return.

use crate::support::Sample;

#[test]
fn frames_from_before_the_trace_are_inferred_from_their_returns() {
    let code = "main: call a\n @1: syscall\n a: call b\n @2: ret\n b: call c; ret\n c: ret";
    let sample = Sample::build(code, "psb b; tnt 1; tip @2; psb @2; tip @1; pgd");
    assert_eq!(sample.outline(), "main?(a?(b?(c)))");
}

#[test]
fn a_tail_call_takes_its_jumpers_place() {
    let code = "main: call a; syscall\n a: jmp b\n b: jmp rax\n c: ret";
    assert_eq!(Sample::build(code, "psb; pge main; tip c; tnt 1; pgd").outline(), "main?(a b^ c^)");
}

#[test]
fn a_cold_part_is_plumbing() {
    let code =
        "main: call a; syscall\n a: jz a.cold\n @back: ret\n a.cold: call b; jmp @back\n b: ret";
    let sample = Sample::build(code, "psb; pge main; tnt 111; pgd");
    assert_eq!(sample.outline(), "main?(a(b))");
    assert!(sample.timeline("--show-plumbing").names().contains(&"a.cold"));
}

#[test]
fn a_call_to_the_next_instruction_is_no_call() {
    let code = "main: call f; syscall\n f: call @next\n @next: pop rax; ret";
    assert_eq!(Sample::build(code, "psb; pge main; tnt 1; pgd").outline(), "main?(f)");
}

#[test]
fn a_fault_at_a_functions_first_instruction_leaves_no_staircase() {
    let code = "main: call f; call f; syscall\n f: nop; ret";
    let sample =
        Sample::build(code, "psb; pge main; fup f; pgd; pge f; fup f; pgd; pge f; tnt 11; pgd");
    assert_eq!(sample.outline(), "main?(f([untraced] [untraced]) f)");
}

#[test]
fn a_breakpoints_handler_nests_and_returns() {
    let code = "
        main: call f
        @end: syscall
        f: int3
        @after: ret
        handler: ret
        __restore_rt: mov rax, 15; syscall";
    let script =
        "psb; pge main; pgd; pge handler; tip __restore_rt; pgd; pge @after; tip @end; pgd";
    let outline = Sample::build(code, script).outline();
    assert!(outline.starts_with("main?(f(") && outline.contains("[signal](handler"), "{outline}");
    assert_eq!(outline.matches("f(").count(), 1, "{outline}");
}

#[test]
fn a_thread_keeps_its_stack_when_it_moves_to_another_cpu() {
    let code = "main: call f\n @end: call g; syscall\n f: nop\n @stop: ret\n g: ret";
    let script = "cpu 1; psb; cpu 0; psb; in; pge main; fup @stop; pgd; out preempted
        cpu 1; in; pge @stop; tip @end; tnt 1; pgd";
    let sample = Sample::build(code, script);
    assert_eq!(sample.outline(), "main?(f([untraced]([off-CPU: preempted])) g)");
    let tracks = sample.timeline("--by-cpu").thread_names;
    assert_eq!(tracks.values().collect::<Vec<_>>(), ["program", "CPU 0", "CPU 1"]);
}

const FORKING: &str =
    "main: call spawn\n @1: call work; syscall\n spawn: syscall\n @2: ret\n work: ret";

#[test]
fn a_forked_child_inherits_its_parents_frames() {
    let script = "psb; pge main; pgd; fork 200 200; pge @2; tip @1; tnt 1; pgd
        thread 200 200; psb; pge @2; tip @1; tnt 1; pgd";
    let outline = Sample::build(FORKING, script).outline();
    assert_eq!(outline, "main?(spawn([system call]) work) | main?(spawn?([system call]) work)");
}

#[test]
fn exec_starts_a_fresh_stack() {
    let script = "psb; pge main; pgd; exec next; map $DIR/program; pge @1; tnt 1; pgd";
    assert_eq!(Sample::build(FORKING, script).outline(), "main?(spawn([system call])) main?(work)");
}

const FIBERS: &str = "
    left: call switch
    @left: call work; jmp left
    right: call switch
    @right: call work; jmp right
    switch: xchg rsp, [rdi]; ret
    work: ret";

#[test]
fn ten_thousand_fiber_switches_keep_the_depth_and_the_counts() {
    let script = format!("psb; pge left; {}", "tip @right; tnt 1; tip @left; tnt 1;".repeat(5_000));
    let (slices, stats) = Sample::build(FIBERS, &script).slices();
    assert_eq!(slices.iter().filter(|slice| &*slice.name == "work").count(), 10_000);
    assert_eq!((slices.iter().map(|slice| slice.depth).max(), stats.gaps()), (Some(1), 0));
}
