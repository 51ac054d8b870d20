//! Overflows, errors and the edges of snapshots.

use ptrace_rs::Category;

use crate::support::Sample;

const NEST: &str = "
    main: call a
    @1: syscall
    a: call b
    @2: ret
    b: call c
    @3: jnz b; ret
    c: ret";

#[test]
fn outer_frames_survive_an_overflow_and_the_gap_is_measured() {
    let script =
        "psb; pge main; wait 9000; tnt 1; ovf; wait 5000; fup @3; tnt 0; tip @2; tip @1; pgd";
    let sample = Sample::build(NEST, script);
    assert_eq!(sample.outline(), "main?(a(b(c [overflow])))");
    let (slices, stats) = sample.slices();
    let gap = slices.iter().find(|slice| slice.category == Category::Gap).unwrap();
    assert!((5000..5400).contains(&(gap.end - gap.start)), "{gap:?}");
    assert_eq!((stats.overflows, stats.errors), (1, 0));
    sample.run("decode --strict").fails(3, "1 overflow");
}

#[test]
fn a_call_that_was_younger_than_the_gap_may_be_another_one_after_it() {
    let script = "psb; pge main; tnt 1; ovf; wait 5000; fup @3; tnt 0; tip @2; tip @1; pgd";
    assert_eq!(Sample::build(NEST, script).outline(), "main?(a(b(c)) [overflow] a?(b?))");
}

#[test]
fn an_overflow_may_be_first_last_or_repeated() {
    let script = "ovf; psb; ovf; ovf; fup b; tnt 10; tip @2; ovf; ovf";
    let sample = Sample::build(NEST, script);
    assert!(sample.outline().contains("b?(c)"), "{}", sample.outline());
    assert_eq!(sample.slices().1.errors, 0);
}

#[test]
fn one_error_in_a_deep_recursion_is_reported_and_leaves_no_staircase() {
    let code = "main: call f\n @end: syscall\n f: jz @out; call f\n @out: ret";
    let (down, up) = ("0".repeat(200), "tip @out;".repeat(200));
    let script =
        format!("psb; pge main; tnt {down}; bytes 2 0xff; psb f; tnt 1; {up} tip @end; pgd");
    let sample = Sample::build(code, &script);
    let (slices, stats) = sample.slices();
    assert_eq!(stats.errors, 1);
    assert_eq!(slices.iter().map(|slice| slice.depth).max(), Some(201));
    sample.run("decode").succeeds().says("damaged");
}

#[test]
fn a_missing_library_is_named_and_costs_only_its_own_time() {
    let code = "main: call rax\n @back: call f; syscall\n f: ret";
    let script = "map /lib/libgone.so 0x7000000; psb; pge main; tip 0x7000000; tnt 010; tip @back; tnt 1; pgd";
    let sample = Sample::build(code, script);
    assert_eq!(sample.outline(), "main?(libgone.so+0x1000 [missing code: libgone.so] f)");
    sample.run("decode").succeeds().says("/lib/libgone.so").says("--symfs");
}

#[test]
fn overlapping_snapshots_count_once_and_nothing_spans_separate_ones() {
    let script = "psb; pge main; tnt 11; snapshot; psb b; tnt 11; snapshot
        forget; wait 9000; psb b; tnt 11; snapshot";
    let (slices, _) = Sample::build(NEST, script).slices();
    let returned =
        slices.iter().filter(|slice| &*slice.name == "c" && slice.category == Category::Call);
    assert_eq!(returned.count(), 3);
    let long: Vec<_> = slices.iter().filter(|slice| slice.end - slice.start > 9000).collect();
    assert!(long.iter().all(|slice| slice.category == Category::Gap), "{long:?}");
}

#[test]
fn a_ring_may_wrap_at_any_byte_before_a_psb() {
    for from in 1..60 {
        let script = format!(
            "psb; pge main; tnt 11; tnt 11; psb b; tnt 10; tip @2; tip @1; pgd; snapshot {from}"
        );
        assert_eq!(Sample::build(NEST, &script).outline(), "main?(a?(b?(c)))", "{from}");
    }
}
