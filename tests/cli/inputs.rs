//! Inputs and numbers as people give them.

use crate::reports::rounds;
use crate::support::*;

#[test]
fn the_data_file_finds_the_code_beside_it() {
    let sample = Sample::unpack("signals");
    sample.run("decode -o whole.fxt").succeeds();
    for command in [
        "ptrace-rs decode perf.data/data --strict",
        "cd perf.data; ptrace-rs decode data --strict -o ../trace.fxt",
        "ln -s perf.data/data link; ptrace-rs decode link --strict",
        "ptrace-rs pack perf.data/data -o packed; ptrace-rs decode packed --strict",
    ] {
        sample.shell(&format!("({command}); cmp whole.fxt trace.fxt; rm trace.fxt")).succeeds();
    }
}

/// The first command between backticks.
fn advice(message: &str) -> &str {
    message.split('`').nth(1).unwrap()
}

#[test]
fn an_archive_is_named_with_a_command_that_unpacks_it() {
    let sample = rounds(3);
    for (file, make) in [
        ("a.tar", "tar cf"),
        ("it's here.tar.gz", "tar czf"),
        ("download", "tar czf"),
        ("a.tar.zst", "tar caf"),
        ("a.tar.xz", "tar caf"),
        ("a.zip", "zip -m"),
    ] {
        sample.shell(&format!("{make} \"{file}\" perf.data; rm -f perf.data")).succeeds();
        let refusal = |command: &str| {
            sample
                .shell(&format!("timeout 60 ptrace-rs {command} \"{file}\""))
                .fails(1, " archive; ")
                .stderr
        };
        let message = refusal("decode");
        assert_eq!(refusal("view --no-browser"), message);
        assert_eq!(refusal(&format!("diff \"{file}\"")), message);
        sample.shell(&format!("{}; ptrace-rs decode --strict", advice(&message))).succeeds();
    }
    for file in ["a.tar", "download", "a.zip"] {
        sample.shell(&format!("ptrace-rs decode - <{file}")).fails(1, " archive; save it");
    }
}

#[test]
fn a_compressed_file_is_named_by_what_it_holds() {
    let sample = rounds(3);
    for program in ["gzip", "zstd", "xz"] {
        sample.shell(&format!("{program} -c perf.data >packed")).succeeds();
        let message =
            sample.shell("timeout 60 ptrace-rs view --no-browser packed").fails(1, program).stderr;
        sample.shell(advice(&message)).succeeds().says("no gaps");
    }
    sample.shell("ptrace-rs decode -o t.gz; ptrace-rs report t.gz").fails(1, "ptrace-rs view t.gz");
    sample
        .shell("seq 99 | gzip >n.gz; timeout 60 ptrace-rs view --no-browser n.gz")
        .fails(1, "holds no recording");
}

#[test]
fn diff_reads_streams_and_reports_that_other_programs_saved() {
    let (before, after) = (rounds(10), rounds(11));
    let folder = before.folder.display();
    before.run("report --format json -o report.json").succeeds();
    after
        .shell(&format!("cp {folder}/report.json .; cp {folder}/perf.data before.data"))
        .succeeds();
    let expected = after.run("diff report.json perf.data --metric calls").succeeds().stdout;
    assert!(expected.contains("30 before, 33 after"), "{expected}");
    let json = before.text("report.json");
    let marked = format!("\u{feff}{}", json.replace(',', ",\r\n"));
    after.write("utf-8", &marked);
    after.write("utf-16", Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes)));
    for command in [
        "ptrace-rs diff <(cat before.data) <(cat perf.data)",
        "ptrace-rs diff <(cat report.json) <(cat perf.data)",
        "cat report.json | ptrace-rs diff - perf.data",
        "cat before.data | ptrace-rs diff /dev/stdin perf.data",
        "gzip <report.json | ptrace-rs diff - perf.data",
        "ptrace-rs diff utf-8 perf.data",
        "ptrace-rs diff utf-16 perf.data",
    ] {
        assert_eq!(
            after.shell(&format!("{command} --metric calls")).succeeds().stdout,
            expected,
            "{command}"
        );
    }
    after.run("diff - -").fails(1, "only one");
}

#[test]
fn numbers_and_times_may_have_units() {
    let sample = Sample::unpack("stalls");
    let timeline = |flags: &str| {
        sample.run(&format!("decode {flags}")).succeeds();
        sample.read("trace.fxt")
    };
    let whole = timeline("--max-slices 1M");
    for (plain, spellings) in [
        ("--max-slices 2000", &["--max-slices 2k", "--max-slices 2,000", "--max-slices 2e3"][..]),
        (
            "--min-duration 500ns",
            &["--min-duration .5us", "--min-duration 0.5\u{b5}s", "--min-duration .5\u{3bc}s"],
        ),
        ("--time 1.2651,1.2652", &["--time 1.2651s,1.2652s", "--time 1265.1ms,1265200us"]),
    ] {
        let expected = timeline(plain);
        assert!(expected != whole, "{plain}");
        for spelling in spellings {
            assert!(timeline(spelling) == expected, "{spelling}");
        }
    }
    sample.run("decode --max-slices 1,5k").fails(2, "1.5M");
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn a_frequency_may_have_a_unit_and_is_held_to_the_kernels_limit() {
    let sample = Sample::empty();
    for flags in ["-F 1k", "-F 1kHz", "--sampling -e cpu-clock/freq=1k/"] {
        sample.run(&format!("record --no-wakeups {flags} -- true")).succeeds();
        let events = sample.shell("perf evlist -F -i perf.data/data").succeeds().stdout;
        assert!(events.contains("sample_freq=1000\n"), "{flags}: {events}");
    }
    let refusal =
        sample.run("record --no-wakeups -F 1000000 -- true").fails(1, "1000000 times a second");
    assert!(!refusal.says("perf_event_max_sample_rate").stderr.contains("Invalid argument"));
    sample.run("record --no-wakeups -F 0 -- true").fails(2, "5k");
}
