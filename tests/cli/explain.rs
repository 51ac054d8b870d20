//! `explain`, on a workload with one planted slow call in 10,000 of each of three functions.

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
    let code = "main: call f; jmp main\n f: jz g; ret\n g: ret";
    let sample = Sample::build(
        code,
        "psb; pge f; tnt 0; tip main; tnt 01; tnt 01; tnt 1; wait 9000; tnt 1; tnt 0",
    );
    let text = sample.run("explain f -n 1").succeeds().stdout;
    assert!(
        text.contains("f: 3 calls") && text.contains("2 more, cut") && text.contains("it ran g"),
        "{text}"
    );
}
