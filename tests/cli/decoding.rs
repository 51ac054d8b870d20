//! `decode` and `dump`: selections, outputs, and the limits of the timeline's format.

use std::fmt::Write;

use crate::support::{Sample, Timeline};

const ONE_CALL: &str = "main: call f; syscall\n f: ret";

#[test]
fn the_file_holds_the_slices_in_any_compression() {
    let sample = Sample::unpack("processes");
    let timeline = sample.timeline("--measured-times");
    let mut expected: Vec<_> = sample
        .slices()
        .0
        .into_iter()
        .map(|slice| {
            (u64::from(slice.tid), slice.start, slice.end, slice.depth, slice.name.to_string())
        })
        .collect();
    expected.sort_by_key(|slice| slice.0);
    let written = timeline
        .slices
        .into_iter()
        .map(|slice| (slice.tid, slice.start, slice.end, slice.depth, slice.name));
    assert!(written.eq(expected));
    sample.run("decode").succeeds();
    sample.shell("ptrace-rs decode -o t.gz; gzip -dc t.gz | cmp - trace.fxt").succeeds();
    sample.shell("ptrace-rs decode -o t.zst; zstd -dc t.zst | cmp - trace.fxt").succeeds();
    sample.shell("ptrace-rs decode -o - | cmp - trace.fxt").succeeds();
}

#[test]
fn forty_thousand_names_and_a_huge_one_fit() {
    let huge = "x".repeat(64 << 10);
    let names: Vec<_> = (0..40_000).map(|index| format!("f{index}")).chain([huge]).collect();
    let mut code = String::from("main: nop\n");
    names.iter().for_each(|name| writeln!(code, "call {name}").unwrap());
    code += "syscall\n";
    names.iter().for_each(|name| writeln!(code, "{name}: ret").unwrap());
    let sample =
        Sample::build(&code, &format!("psb; pge main; tnt {}; pgd", "1".repeat(names.len())));
    let timeline = sample.timeline("");
    assert_eq!(timeline.names()[1..=40_000], names[..40_000]);
    assert_eq!(timeline.names()[40_001], format!("{}...", "x".repeat(31_997)));
}

#[test]
fn more_than_255_threads_fit() {
    let run = |tid| format!("cpu 0; thread {tid}; in; pge main; tnt 1; pgd; out;");
    let script = format!("cpu 0; psb; {}", (1000..1300).map(run).collect::<String>());
    let timeline = Sample::build(ONE_CALL, &script).timeline("");
    assert!(timeline.named("f").map(|slice| slice.tid).eq(1000..1300));
}

#[test]
fn a_timeline_is_no_deeper_than_perfetto_nests() {
    let code = "main: call f; call g; syscall\n f: jz @out; call f\n @out: ret\n g: ret";
    let (down, up) = ("0".repeat(600), "tip @out;".repeat(600));
    let script = format!("psb; pge main; tnt {down}1; {up} tip main+5; tnt 1; pgd");
    let timeline = Sample::build(code, &script).timeline("");
    assert_eq!(timeline.slices.iter().map(|slice| slice.depth).max(), Some(509));
    assert_eq!(timeline.named("g").map(|slice| slice.depth).collect::<Vec<_>>(), [1]);
}

#[test]
fn selections_keep_what_they_name() {
    let script = "cpu 0; psb; in; pge main; tnt 1; pgd; fork 200 200; out
        thread 101; in; pge main; tnt 1; pgd; out
        cpu 1; at 5000; thread 200 200; psb; in; pge main; tnt 1; pgd";
    let sample = Sample::build(ONE_CALL, script);
    let threads =
        |timeline: Timeline| timeline.named("f").map(|slice| slice.tid).collect::<Vec<_>>();
    assert_eq!(threads(sample.timeline("")), [100, 101, 200]);
    assert_eq!(threads(sample.timeline("--pid 100")), [100, 101]);
    assert_eq!(threads(sample.timeline("--tid 101,200")), [101, 200]);
    assert_eq!(threads(sample.timeline("--cpu 1")), [200]);
    assert_eq!(threads(sample.timeline("--time 0.001004,")), [200]);
    sample.run("decode --tid 7").fails(1, "7");
    sample.run("decode --time 5,6").fails(1, "no trace in the selected time");
}

#[test]
fn an_address_that_is_mapped_again_runs_the_new_code() {
    let script = "psb; pge main; tnt 1; pgd; map $DIR/other; pge main; tnt 1; pgd";
    let sample = Sample::build(ONE_CALL, script);
    crate::support::Program::assemble(&sample.path("other"), "start: call g; syscall\n g: ret");
    let timeline = sample.timeline("");
    assert_eq!((timeline.named("f").count(), timeline.named("g").count()), (1, 1));
}

#[test]
fn a_rebuilt_binary_is_named_and_not_used() {
    let sample = Sample::unpack("retpoline");
    let replace = "program=$(find perf.data/symfs -name retpoline -type f); rm -rf perf.data/buildid; cp --remove-destination /bin/true $program";
    sample.shell(replace).succeeds();
    sample.run("decode --stats stats.json").succeeds().says("build id").says("--symfs");
    let stats = sample.json("stats.json");
    assert!(stats["missing_code"].as_u64() > Some(0) && stats["missing_code"] == stats["errors"]);
}

#[test]
fn stripped_code_is_named_by_file_and_function() {
    let code = "main: .cfi_startproc; call f; syscall; .cfi_endproc\n f: .cfi_startproc; ret; .cfi_endproc";
    let sample = Sample::build(code, "psb; pge main; tnt 1; pgd");
    sample.shell("strip program").succeeds();
    assert_eq!(sample.outline(), "program+0x401000?(program+0x401007)");
}

#[test]
fn the_recording_is_never_the_output() {
    let sample = Sample::build(ONE_CALL, "psb; pge main; tnt 1; pgd");
    sample.run("decode -o perf.data").fails(1, "the recording itself");
    assert_eq!(sample.outline(), "main?(f)");
}

#[test]
fn dump_lists_each_level() {
    let sample = Sample::build(ONE_CALL, "psb; pge main; tnt 1; pgd");
    let dump = |what: &str| sample.run(&format!("dump --{what}")).succeeds().stdout;
    assert_eq!(dump("packets").matches("TIP.PG").count(), 2);
    let instructions = dump("instructions");
    let mnemonics = ["call", "ret", "syscall"];
    assert!(
        instructions.lines().zip(mnemonics).all(|(line, word)| line.contains(word)),
        "{instructions}"
    );
    assert!(dump("branches").lines().any(|line| line.contains("call") && line.contains("401007")));
    assert!(dump("calls").contains(" f"));
}
