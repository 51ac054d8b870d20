//! Each gap is blamed on its cause, with advice that fits.

use crate::support::Sample;

const CODE: &str = "
    main: call step
    @again: jnz main; syscall
    step: call rax
    @back: call rbx; ret
    local: jz @out
    @out: ret";

#[test]
fn what_follows_from_missing_code_is_no_mismatch() {
    // The library's return is compressed, so the walk misses the next call. In the second, the TIP
    // is deferred too, and the outcome before it is that of `local`'s branch.
    for round in ["tnt 1; tip local; tnt 0111", "tnt 11; tip local; tnt 0"] {
        let round = format!("tip 0x7000000; {round};");
        let script = format!("map /lib/libgone.so 0x7000000; psb; pge main; {round} tnt 0; pgd");
        let sample = Sample::build(CODE, &script);
        let run = sample.run("report --strict").fails(3, "libgone.so was not found");
        assert!(!run.stderr.contains("program"), "{}", run.stderr);
        let (_, stats) = sample.slices();
        assert_eq!((stats.errors, stats.missing_code), (2, 2));
    }
}

#[test]
fn a_real_mismatch_after_missing_code_is_still_one() {
    let script = "map /lib/libgone.so 0x7000000; psb; pge main; tip 0x7000000; tip @back; tip local; tip main";
    Sample::build(CODE, script).run("report --strict").fails(3, "does not match the code of");
}

#[test]
fn a_kernel_that_does_not_match_is_no_case_for_symfs() {
    let sample = Sample::build_with_kernel("main: ret", "top: jz top", "psb; pge top; tip top");
    let run = sample.run("report --strict").fails(3, "patched itself");
    assert!(!run.stderr.contains("--symfs"));
}

#[test]
fn a_coarser_clock_is_advised_only_if_there_is_one() {
    for (cyc, advice) in
        [(1, "packets; record with --timer-resolution low"), (0, "packets; record with --filter")]
    {
        let sample = Sample::build(CODE, &format!("setup cyc={cyc}; psb; pge main; ovf"));
        sample.run("report --strict").fails(3, advice);
    }
}
