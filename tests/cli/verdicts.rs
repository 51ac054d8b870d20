//! The checks that scripts rely on never pass by accident.

use crate::reports::rounds;
use crate::support::*;

/// Runs `command` with an output whose reader has already gone.
fn unread(sample: &Sample, command: &str) -> Run {
    // Bash's `wait` fails if the reader ended just before it.
    sample.shell(&format!("exec 3> >(:); wait $! || true; ptrace-rs {command} >&3"))
}

#[test]
fn a_reader_that_goes_away_does_not_change_the_status() {
    let code = "main: call f; jz main; syscall\n f: ret";
    let start = format!("psb; pge main; {}", "tnt 1111; psb main;".repeat(3000));
    let lossy = Sample::build(code, &format!("{start} ovf; fup main; tnt 1110; pgd"));
    let whole = Sample::build(code, &format!("{start} tnt 1110; pgd"));
    for command in [
        "report",
        "report --stats -",
        "decode -o -",
        "decode --stats /dev/stdout",
        "dump --instructions",
        "explain f",
        "diff perf.data perf.data",
    ] {
        unread(&lossy, &format!("{command} --strict")).fails(3, "overflow");
        unread(&lossy, command).succeeds();
        unread(&whole, &format!("{command} --strict")).succeeds();
    }
    unread(&whole, "report --forbid main:f").fails(3, "main > f");
    let fewer = rounds(1);
    whole.write("fewer.data", fewer.read("perf.data"));
    unread(&whole, "diff fewer.data perf.data --metric calls --fail-above 1%")
        .fails(3, "--fail-above");
    unread(&lossy, "dump --calls --stats stats.json").succeeds();
    assert_eq!(lossy.json("stats.json")["overflows"], 1);
}

#[test]
fn verify_fails_where_libipt_goes_another_way() {
    // libipt knows none of AMD's XOP instructions, and takes this one for a shorter POP.
    let sample =
        Sample::build("main: vprotd xmm0, xmm1, 7; jz main; syscall", "psb; pge main; tnt 10; pgd");
    sample.run("decode --verify").fails(1, "differs from libipt").says("1 different");
    unread(&sample, "decode --verify -o -").fails(1, "differs from libipt");
}

#[test]
fn verify_fails_if_it_compared_nothing() {
    let sample = rounds(2);
    sample.run("decode --verify").succeeds().says("(19 instructions)");
    sample.shell("rm program; ptrace-rs decode --verify").fails(1, "compared nothing");
    Sample::build("main: ret", "sample main").run("decode --verify").fails(1, "compared nothing");
}

#[test]
fn forbid_warns_of_a_name_that_nothing_can_run_under() {
    let code = "main: call work; syscall\n work: ret\n allocate: ret
        .set __allocate, allocate; .type __allocate, %function
        other: ret
        .set pick, other; .type pick, %gnu_indirect_function";
    let sample = Sample::build(code, "psb; pge main; tnt 1; pgd");
    for inner in ["allocate", "main", "[signal]"] {
        let run = sample.run(&format!("report --strict --forbid work:{inner}")).succeeds();
        assert!(!run.stderr.contains("warning"), "{}", run.stderr);
    }
    for (inner, warning) in [
        ("alocate", "no mapped file has a function named alocate; did you mean allocate?"),
        ("zebra", "no mapped file has a function named zebra"),
        ("__allocate", "is shown as allocate"),
        ("pick", "only picks an implementation"),
    ] {
        sample.run(&format!("report --forbid work:{inner}")).succeeds().says(warning);
        sample.run(&format!("report --forbid work:{inner} --strict")).fails(3, warning);
    }
}
