//! perf.data as it occurs, and files that are something else.

use crate::support::*;

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn each_form_that_stock_perf_writes_gives_its_samples() {
    let sample = crate::sampling::workload("-O2");
    let record =
        "HOME=$PWD perf record -q --no-bpf-event -e cpu-clock:u -F 997 --call-graph dwarf,4096";
    for form in [
        "-o perf.data",
        "-z -o perf.data",
        "--threads -o perf.data",
        "-o - >perf.data",
        "-z -o - >perf.data",
    ] {
        sample
            .shell(&format!("rm -rf perf.data; {record} {form} -- sh -c './split >log'"))
            .succeeds();
        crate::sampling::assert_split(&sample);
        let ours = sample.run("dump --samples").succeeds().stdout.lines().count();
        assert_eq!(
            ours,
            sample.shell("perf script -i perf.data -G -F ip").succeeds().stdout.lines().count(),
            "{form}"
        );
    }
    sample.run("pack -o packed").succeeds();
    sample.shell("rm split perf.data; mv packed perf.data").succeeds();
    crate::sampling::assert_split(&sample);
}

fn small() -> Sample {
    Sample::build(
        "main: call f; jz main; syscall\n f: ret",
        "psb; pge main; tnt 1111; snapshot; psb main; tnt 1110; pgd",
    )
}

#[test]
fn standard_input_a_killed_recorder_and_unknown_records_change_nothing() {
    let sample = Sample::unpack("signals");
    sample.run("decode -o plain.fxt").succeeds();
    let flags =
        "--symfs perf.data/symfs --buildid-dir perf.data/buildid --kcore-dir perf.data/kcore_dir";
    let flags = if sample.path("perf.data/kcore_dir").exists() {
        flags
    } else {
        flags.rsplit_once(" --kcore").unwrap().0
    };
    sample
        .shell(&format!(
            "cat perf.data/data | ptrace-rs decode - {flags} && cmp plain.fxt trace.fxt"
        ))
        .succeeds();

    let mut bytes = sample.read("perf.data/data");
    let word = |at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()) as usize;
    let (start, size) = (word(40), word(48));
    bytes.truncate(start + size);
    bytes[48..56].fill(0);
    bytes.splice(start..start, [200, 0, 0, 0, 0, 0, 16, 0, 1, 2, 3, 4, 5, 6, 7, 8]);
    let slices = sample.slices().0.len();
    sample.write("perf.data/data", bytes);
    sample.run("decode").succeeds().says("warning");
    assert_eq!(sample.slices().0.len(), slices);
}

#[test]
fn a_file_cut_short_gives_what_is_there() {
    let sample = Sample::unpack("stalls");
    let (bytes, whole) = (sample.read("perf.data/data"), sample.slices().0.len());
    sample.write("perf.data/data", &bytes[..bytes.len() * 2 / 3]);
    sample.run("decode --strict").fails(3, "warning");
    assert!((1000..whole).contains(&sample.slices().0.len()));
}

#[test]
fn another_kind_of_file_is_named() {
    let sample = small();
    sample.run("decode").succeeds();
    sample.write("empty", "");
    sample.write("big-endian", [&b"2ELIFREP"[..], &[0; 200]].concat());
    for (file, kind) in [
        ("empty", "empty"),
        ("big-endian", "big-endian"),
        ("trace.fxt", "ptrace-rs view"),
        ("program", "ELF"),
        ("program.s", "text"),
    ] {
        let message = sample.run(&format!("decode {file} -o other.fxt")).fails(1, kind).stderr;
        assert!(message.split_once(&format!("{file}: ")).unwrap().1.contains(kind), "{message}");
    }
}

#[test]
fn paths_in_a_recording_neither_block_nor_lead_outside() {
    let script = "map $DIR/fifo 0x10000000; map /dev/zero 0x20000000; map /../..$DIR/program 0x30000000; psb; pge 0x10000000; psb 0x20000000; tnt 1";
    let sample = Sample::build("main: ret", script);
    sample.shell("mkfifo fifo; mkdir deep; timeout 60 ptrace-rs decode && timeout 60 ptrace-rs pack -o deep/packed").succeeds().says("fifo");
    assert_eq!(sample.shell("ls -A deep").succeeds().stdout, "packed\n");
}

#[test]
fn a_failed_or_interrupted_write_leaves_nothing_and_spares_the_input() {
    let sample = Sample::unpack("calls");
    let listing = || sample.shell("ls -A -I .cache; cksum perf.data/data").succeeds().stdout;
    let before = listing();
    sample.shell("trap '' XFSZ; ulimit -f 100; ptrace-rs decode").fails(1, "trace.fxt");
    sample.run("decode -o /dev/full").fails(1, "No space");
    sample.run("decode -o perf.data/data").fails(1, "the recording itself");
    sample.run("pack -o perf.data").fails(1, "the recording itself");
    sample.shell("ptrace-rs dump --instructions | head -1").succeeds();
    sample.shell("timeout -s INT 0.3 ptrace-rs dump --instructions -o all.txt").fails(124, "");
    assert_eq!(listing(), before);
}
