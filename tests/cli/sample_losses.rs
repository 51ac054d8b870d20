//! What a sampled recording lacks is said: names, and outer callers.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use crate::sampling::workload;
use crate::support::*;

#[test]
fn a_missing_or_rebuilt_program_is_named() {
    let sample = workload("-O2");
    sample
        .shell("ptrace-rs record --no-wakeups --sampling -- ./split; find perf.data/symfs -name split -delete")
        .succeeds();
    sample.run("report --strict").succeeds();
    let program = sample.path("split").display().to_string();
    for (change, cause) in
        [("gcc -O1 -o split split.c", "was rebuilt"), ("rm split", "was not found")]
    {
        sample.shell(change).succeeds();
        for command in ["report", "decode", "dump --samples"] {
            sample
                .run(&format!("{command} --strict"))
                .fails(3, cause)
                .says(&program)
                .says("--symfs");
        }
    }
}

/// Spins at the top of its stack, and then under 300 frames of over 100 bytes.
const DEEP: &str = "#include <time.h>
static void spin(void) { for (clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;) for (volatile int i = 0; i < 200000; i++); }
static void descend(int depth) { volatile char room[96]; room[0] = 0; depth ? descend(depth - 1) : spin(); }
int main(void) { spin(); descend(300); }";

#[test]
fn a_stack_that_does_not_fit_is_marked_and_counted() {
    let sample = Sample::empty();
    sample.write("deep.c", DEEP);
    sample.shell("gcc -O0 -o deep deep.c").succeeds();
    let perf = "perf record -q --no-bpf-event -e cpu-clock:u -F 997 -o perf.data";
    for (record, cause) in [
        (
            "ptrace-rs record --no-wakeups --sampling",
            "only 16 KiB of each stack was copied; record with --call-graph dwarf,60K",
        ),
        ("ptrace-rs record --no-wakeups --call-graph fp", "perf_event_max_stack"),
        (&format!("{perf} --call-graph dwarf"), "only 8 KiB"),
        (&format!("{perf} -g"), "only 127 frames"),
    ] {
        sample.shell(&format!("rm -rf perf.data; {record} -- ./deep")).succeeds();
        let run = sample.run("dump --samples --fields chain --strict").fails(3, cause);
        let chains = Vec::from_iter(run.stdout.lines().map(String::from));
        let is_marked = |chain: &str| chain.starts_with("[truncated stack] > descend");
        for chain in chains.iter().filter(|chain| chain.ends_with("spin")) {
            assert_eq!(is_marked(chain), chain.contains("descend"), "{chain}");
        }
        let count = chains.iter().filter(|chain| is_marked(chain)).count();
        let warning =
            format!("warning: {count} of {} samples lack their outer callers", chains.len());
        run.says(&warning);
        assert!(
            sample.run("report").succeeds().says(&warning).stdout.contains("[truncated stack]")
        );
        assert_eq!(sample.timeline("").named("[truncated stack]").next().unwrap().depth, 0);
    }
    sample.run("record --no-wakeups --call-graph dwarf,60K -- ./deep").succeeds();
    assert!(!sample.run("report --strict").succeeds().stdout.contains("truncated"));
}
