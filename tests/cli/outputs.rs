//! Outputs as people name them: descriptors, links and compressed files.

use crate::reports::rounds;
use crate::support::*;

#[test]
fn a_descriptor_keeps_what_the_shell_put_before_and_after() {
    let sample = rounds(3);
    sample.shell("ln -s /dev/stdout link").succeeds();
    for command in ["report", "dump --calls"] {
        let text = sample.run(command).succeeds().stdout;
        for output in [
            "/dev/stdout >>log",
            "/dev/fd/7 7>>log",
            "/proc/self/fd/1 >>log",
            "link >>log",
            "log >>log",
        ] {
            sample.shell(&format!("echo before >log; ptrace-rs {command} -o {output}")).succeeds();
            assert_eq!(sample.text("log"), format!("before\n{text}"), "{output}");
        }
        let group =
            format!("{{ echo before; ptrace-rs {command} -o /dev/stdout; echo after; }} >log");
        sample.shell(&group).succeeds();
        assert_eq!(sample.text("log"), format!("before\n{text}after\n"));
        sample
            .shell(&format!("echo before >log; ptrace-rs {command} -o /dev/stderr 2>>log"))
            .succeeds();
        assert!(sample.text("log").starts_with(&format!("before\n{text}decoded")));
    }
    sample
        .shell("ptrace-rs decode; echo >log; ptrace-rs decode -o /dev/stdout >>log; echo | cat - trace.fxt | cmp - log")
        .succeeds();
}

#[test]
fn stats_never_replace_the_report() {
    let sample = rounds(3);
    let report = sample.run("report").succeeds().stdout;
    for stats in ["/dev/stdout", "out", "-"] {
        sample.shell(&format!("ptrace-rs report --stats {stats} >out")).succeeds();
        let out = sample.text("out");
        let json: serde_json::Value =
            serde_json::from_str(out.strip_prefix(&report).unwrap()).unwrap();
        assert_eq!(json["calls"], 9);
    }
    for command in ["report", "decode", "dump --calls", "explain work"] {
        sample.run(&format!("{command} -o same --stats ./same")).fails(1, "--stats would replace");
    }
}

#[test]
fn a_descriptor_that_cannot_take_the_output_is_refused() {
    let sample = rounds(3);
    sample.run("report -o /dev/fd/77").fails(1, "77>FILE");
    sample
        .shell("echo mine >notes; ptrace-rs report -o /dev/stdin <notes")
        .fails(1, "not open for writing");
    assert_eq!(sample.text("notes"), "mine\n");
    sample.run("explain work -o /dev/stdout").fails(1, "give -o a file");
    sample
        .shell("ptrace-rs decode --open -o /dev/stdout >out")
        .fails(1, "needs the timeline in a file");
}

#[test]
fn a_link_is_written_through_even_if_it_leads_nowhere_yet() {
    let sample = rounds(3);
    sample
        .shell(
            "mkdir in; ln -s ../report.txt in/link; ptrace-rs report -o in/link; test -L in/link",
        )
        .succeeds();
    assert!(sample.text("report.txt").contains("leaf"));
    sample.shell("ln -s loop loop; ptrace-rs report -o loop").fails(1, "symbolic links");
}

#[test]
fn a_recording_is_not_written_to_a_stream() {
    let sample = rounds(3);
    let recorder = cfg!(all(target_os = "linux", target_arch = "x86_64"));
    for output in ["-", "/dev/stdout"] {
        sample.run(&format!("pack -o {output}")).fails(2, "is a directory");
        if recorder {
            sample.run(&format!("record -o {output} -- touch ran")).fails(2, "is a directory");
        }
    }
    assert!(!sample.path("-").exists() && !sample.path("ran").exists());
}

#[test]
fn a_compressed_dump_is_about_as_small_as_gzip_makes_it() {
    let script = format!("psb; pge main; {}", "sample main; tnt 1; psb main;".repeat(3000));
    let sample = Sample::build("main: jz main; syscall", &script);
    for listing in ["--samples", "--instructions --chunk-size 1"] {
        let dump = format!("ptrace-rs dump {listing} -o");
        sample
            .shell(&format!("{dump} x; {dump} x.gz; {dump} x.zst; gzip -1 <x >reference"))
            .succeeds();
        sample.shell("gzip -dc x.gz | cmp - x; zstd -dc x.zst | cmp - x").succeeds();
        for packed in ["x.gz", "x.zst"] {
            assert!(
                sample.read(packed).len() < sample.read("reference").len() * 3 / 2,
                "{listing}"
            );
        }
    }
}
