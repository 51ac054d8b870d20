//! Traces with no clock or a coarse one, and the time between two timestamps.

use crate::support::{Program, START_TIME, Sample};

const TWO: &str = "
    first: call only_first
    @call: syscall
    @after: call again; syscall
    second: call only_second; syscall
    only_first: ret
    only_second: ret
    again: ret";
const COARSE: [&str; 2] = ["setup mtc=1 mtc_period=9 stamps=0", "setup stamps=0"];
const UNTIMED: [&str; 2] = ["setup tsc=0", "setup stable-tsc=0"];

/// `TID FUNCTION` for each call.
fn calls(sample: &Sample) -> Vec<String> {
    let listed = sample.run("dump --calls --fields tid,target").succeeds().stdout;
    listed.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
}

/// A sample in which `other` is a second program, for the same addresses as the first.
fn with_other_program(script: &str) -> Sample {
    let sample = Sample::build(TWO, script);
    Program::assemble(
        &sample.path("other"),
        "start: nop; call only_other; syscall\n only_other: ret",
    );
    sample
}

#[test]
fn code_decodes_across_an_exec_whatever_the_clock() {
    for setup in COARSE.into_iter().chain(UNTIMED) {
        for (address, source) in [(0x40_1000, ""), (0x90_1000, ""), (0x40_1000, "cpu 0; in")] {
            // Each program's first instruction takes a page fault, and so seems to start twice.
            let run = |start| format!("pge {start}; fup {start}; pgd; pge {start}; tnt 1; pgd");
            let sample = with_other_program(&format!(
                "{setup}; {source}; psb; {}; exec other; map $DIR/other {address}; {}; psb",
                run(0x40_1000),
                run(address)
            ));
            assert_eq!(calls(&sample), ["100 only_first", "100 only_other"], "{setup} {address:x}");
            assert!(
                sample.outline().ends_with("start?([untraced] only_other)"),
                "{}",
                sample.outline()
            );
            assert_eq!(sample.slices().1.gaps(), 0);
        }
    }
}

#[test]
fn a_trace_may_start_before_the_exec_whose_program_it_runs() {
    for setup in COARSE.into_iter().chain(UNTIMED) {
        let script = format!("{setup}; psb; exec other; map $DIR/other; pge 0x401000; tnt 1; pgd");
        assert_eq!(calls(&with_other_program(&script)), ["100 only_other"], "{setup}");
    }
}

#[test]
fn the_advice_for_a_missing_clock_fits_its_cause() {
    for (setup, advice) in UNTIMED.into_iter().zip(["record with tsc=1", "tsc=unstable"]) {
        let sample = Sample::build(TWO, &format!("{setup}; psb; pge first; tnt 1; pgd"));
        sample.run("report --strict").fails(3, advice);
    }
}

#[test]
fn code_that_was_mapped_over_at_an_unknown_time_is_flagged_and_not_blamed() {
    for setup in COARSE.into_iter().chain(UNTIMED) {
        let sample = with_other_program(&format!(
            "{setup}; psb; pge first; tnt 1; pgd; wait 2000; map $DIR/other; pge @after; tip first; tnt 00; psb"
        ));
        let run = sample.run("report --strict").fails(3, "other was mapped over other code");
        assert!(!run.says("guessed code").stderr.contains("does not match"));
    }
}

#[test]
fn without_a_clock_a_cpus_processes_go_by_their_addresses_and_are_flagged() {
    let sample = with_other_program(
        "setup tsc=0; cpu 0; in; psb; pge first; tnt 1; pgd; out
        thread 200 200; map $DIR/other 0x901000; in; pge 0x901000; tnt 1; pgd; out
        thread 100; in; pge @after; tnt 1; pgd",
    );
    assert_eq!(calls(&sample), ["100 only_first", "200 only_other", "100 again"]);
    sample.run("report --strict").fails(3, "guessed thread");
}

#[test]
fn on_a_coarse_clock_threads_go_by_where_they_left_off_and_a_guess_is_flagged() {
    for setup in COARSE {
        let sample = Sample::build(
            TWO,
            &format!(
                "{setup}; fork 101 100; cpu 0; in; psb; pge first; tnt 1; pgd; out
                thread 101; in; pge second; tnt 1; pgd; out; thread 100; in; pge @after; tnt 1; pgd; psb"
            ),
        );
        assert_eq!(calls(&sample), ["100 only_first", "101 only_second", "100 again"], "{setup}");
        sample.run("report --strict").fails(3, "wrong thread").says("guessed thread");
    }
}

#[test]
fn a_thread_that_runs_on_to_the_next_mtc_is_no_guess() {
    let script = "fork 101 100; cpu 0; in; psb; pge first; tnt 1; wait 6000; pgd; out
        thread 101; in; pge second; tnt 1; wait 6000; pgd";
    let sample = Sample::build(TWO, &format!("{}; {script}", COARSE[0]));
    assert_eq!(calls(&sample), ["100 only_first", "101 only_second"]);
    sample.run("report --strict").succeeds();
}

#[test]
fn a_traced_kernel_shows_each_switch_however_coarse_the_clock() {
    let user = "first: call only_first; syscall\n second: call only_second; syscall\n only_first: ret\n only_second: ret";
    let kernel = "
        entry: call __schedule
        @leave: sysretq
        __schedule: jz __schedule
        @prepared: call __switch_to_asm
        @finish: ret
        __switch_to_asm: jmp __switch_to
        __switch_to: ret";
    // A PSB may fall between a switch's two records, on either side of the switch itself.
    for (before, after) in [("", ""), ("psb @prepared", ""), ("", "psb @finish")] {
        let switch = |to: &str, start: &str, before: &str, after: &str| {
            format!(
                "tip entry; wait 2000000; out; tnt 0; {before}; tip @finish; {after}; thread {to}; in
                tip @leave; tip {start}; tnt 1"
            )
        };
        let (there, back) =
            (switch("101", "second", before, after), switch("100", "first", "", ""));
        let script = format!(
            "setup stamps=0; fork 101 100; cpu 0; in; psb first; tnt 1; {there}; {back}; pgd; psb"
        );
        let sample = Sample::build_with_kernel(user, kernel, &script);
        let mut calls = calls(&sample);
        calls.retain(|call| call.contains("only_"));
        assert_eq!(
            calls,
            ["100 only_first", "101 only_second", "100 only_first"],
            "{before}{after}"
        );
    }
}

#[test]
fn a_cpus_trace_without_switch_records_is_flagged_if_there_are_threads_to_mix_up() {
    let trace = "setup switch-events=0; cpu 0; start; psb; pge first; tnt 1; pgd";
    Sample::build(TWO, trace).run("report --strict").succeeds();
    let sample = Sample::build(TWO, &format!("fork 101 100; {trace}"));
    sample.run("report --strict").fails(3, "no context-switch records").says("guessed thread");
}

/// The time of each return, when each of 300 calls takes `cycles` at 4.7 times the TSC's rate.
fn return_times(setup: &str, cycles: u64, end: &str) -> Vec<u64> {
    let rounds = format!("cyc {cycles}; bytes 0x0e;").repeat(300);
    let script =
        format!("setup cyc=1 stamps=0 {setup}; cbr 47; forget; at 1000; psb main; {rounds} {end}");
    let sample = Sample::build("main: call f; jnz main\n f: ret", &script);
    let (slices, _) = sample.slices();
    let times = Vec::from_iter(
        slices
            .iter()
            .filter(|slice| &*slice.name == "f")
            .map(|slice| slice.end - START_TIME - 1000),
    );
    assert_eq!(times.len(), 300);
    times
}

#[track_caller]
fn assert_every(times: &[u64], nanoseconds: u64) {
    for (round, time) in (1..).zip(times) {
        assert!(time.abs_diff(round * nanoseconds) <= 1, "return {round} is at {time}");
    }
}

#[test]
fn cycles_do_not_drift_without_frequent_mtcs() {
    assert_every(&return_times("", 47_000, ""), 10_000);
    assert_every(&return_times("", 470, ""), 100);
    assert_every(&return_times("mtc=1 mtc_period=12", 235, ""), 50);
}

#[test]
fn a_bus_that_is_off_its_nominal_rate_is_measured_against_the_tsc() {
    assert_every(&return_times("", 47_000, "cyc 0 in psb; at 3016000; psb main"), 10_050);
}
