//! What a trace carries besides control flow.

use crate::support::*;

fn assert_inside(timeline: &Timeline, instant: &str, function: &str) {
    let (instant, frame) = (
        timeline.instants.iter().find(|event| event.name == instant).unwrap(),
        timeline.named(function).next().unwrap(),
    );
    assert!((frame.start..=frame.end).contains(&instant.start) && instant.depth == frame.depth + 1);
}

#[test]
fn a_ptwrite_value_lands_in_its_frame() {
    let sample = Sample::build(
        "main: call f; syscall\n f: ptwrite rax; ret",
        "psb; pge main; ptw 0x1234; tnt 1; pgd",
    );
    for flags in ["", "--min-duration 1s"] {
        let timeline = sample.timeline(flags);
        assert_inside(&timeline, "ptwrite", "f");
        assert_eq!(timeline.instants[0].arguments["value"], "0x1234");
    }
}

#[test]
fn so_does_an_emulated_one() {
    let bits = "shl rax, 1; jc 1f; 1:\n".repeat(64);
    let code = format!(
        "main: call f; syscall\n f: call emulate; ret\n emulate: .byte 0xeb, 16, 0x0f, 0x0b; .ascii \"perf,ptwrite  \"\n{bits} ret"
    );
    let value = 0x8000_0000_dead_beef_u64;
    let packets: String = value
        .to_be_bytes()
        .iter()
        .map(|byte| format!("tnt {:04b}; tnt {:04b};", byte >> 4, byte & 15))
        .collect();
    let timeline =
        Sample::build(&code, &format!("psb; pge main; {packets} tnt 11; pgd")).timeline("");
    assert_eq!(timeline.instants[0].arguments["value"], format!("{value:#x}"));
}

#[test]
fn frequency_is_a_counter_and_sleep_an_instant() {
    let sample = Sample::build(
        "main: jz main; syscall",
        "psb; cbr 20; pge main; tnt 1; cbr 20; cbr 30; tnt 0; pgd; pwre 1",
    );
    let timeline = sample.timeline("");
    let megahertz: Vec<f64> =
        timeline.counters.iter().map(|counter| counter.arguments["MHz"].parse().unwrap()).collect();
    assert_eq!((megahertz.len(), megahertz[1] / megahertz[0]), (2, 1.5));
    assert!(timeline.instants[0].name.starts_with("enter C"));
}

#[test]
fn an_abort_is_an_instant() {
    let code =
        "main: xbegin @fallback\n @begun: call f\n @fallback: syscall\n f: nop\n @failed: ret";
    let timeline = Sample::build(
        code,
        "psb; pge main; tsx begin; fup main; tsx abort; fup @failed; tip @fallback; pgd",
    )
    .timeline("");
    assert_inside(&timeline, "transaction abort", "f");
}
