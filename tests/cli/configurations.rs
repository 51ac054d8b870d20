//! Traces that leave out branches.

use crate::support::{START_TIME, Sample};

const LOOP: &str = "main: call f\n @back: jnz main; syscall\n f: ptwrite rax; ret";

/// Each value on the timeline, with its thread and its time.
fn values(sample: &Sample) -> Vec<(u64, u64, String)> {
    let instants = sample.timeline("").instants.into_iter().filter(|event| event.name == "ptwrite");
    instants
        .map(|event| (event.tid, event.start - START_TIME, event.arguments["value"].clone()))
        .collect()
}

#[test]
fn without_branches_the_timeline_has_each_threads_values() {
    let expected = [(100, 1000, "0x7".into()), (101, 3000, "0x8".into())];
    for script in [
        "psb; at 1000; ptw 7; thread 101; psb; at 3000; ptw 8",
        "cpu 0; in; psb; at 1000; ptw 7; out; thread 101; in; psb main; at 3000; ptw 8; fup f",
    ] {
        let sample = Sample::build(LOOP, &format!("setup branch=0; fork 101 100; {script}"));
        assert_eq!(values(&sample), expected);
        sample.run("report --strict").fails(3, "with branch=0").says("PTWRITE values");
    }
}

#[test]
fn values_in_aux_samples_are_shown_once() {
    let script = "setup branch=0 aux-sample=1; psb; at 1000; ptw 7; aux-sample main; at 2000; ptw 8; aux-sample main
        forget; psb; at 5000; ptw 9; aux-sample f";
    let times = Vec::from_iter(
        values(&Sample::build(LOOP, script)).into_iter().map(|(_, time, value)| (time, value)),
    );
    assert_eq!(times, [(1000, "0x7".into()), (2000, "0x8".into()), (5000, "0x9".into())]);
}

#[test]
fn values_go_on_after_an_overflow() {
    let sample = Sample::build(LOOP, "setup branch=0; psb; ptw 7; ovf; ptw 8");
    assert_eq!((values(&sample).len(), sample.slices().1.overflows), (2, 1));
}

#[test]
fn notnt_is_named_and_the_program_is_not_blamed() {
    let script = "setup notnt=1; psb; pge main; ptw 7; tip @back; psb f; ptw 8; tip @back; pgd";
    let sample = Sample::build(LOOP, script);
    let run = sample.run("report --strict").fails(3, "with notnt").says("dump --packets");
    assert!(!run.stderr.contains("does not match") && !run.stderr.contains("no gaps"));
    let (_, stats) = sample.slices();
    assert_eq!((values(&sample).len(), stats.errors, stats.calls), (2, 0, 0));
}
