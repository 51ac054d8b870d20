//! The ledger adds up, and the trust line, `--stats` and JSON reports all say what it says.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::*;

fn amounts(object: &Value) -> BTreeMap<&str, u64> {
    let entries = object.as_object().unwrap().iter();
    entries.map(|(name, amount)| (&**name, amount.as_u64().unwrap())).collect()
}

#[test]
fn on_every_sample_the_bytes_and_the_times_add_up() {
    let archives = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/samples")).unwrap();
    let names = archives.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names =
        Vec::from_iter(names.filter_map(|name| name.strip_suffix(".tar.xz").map(String::from)));
    assert!(names.len() > 10);
    for name in names {
        let sample = Sample::unpack(&name);
        let timeline = sample.timeline("--measured-times --strict --stats stats.json");
        sample.run("report --strict --format json -o report.json").succeeds().says("no gaps");
        let ledger = &sample.json("stats.json")["ledger"];
        assert_eq!(ledger, &sample.json("report.json")["ledger"], "{name}");

        sample
            .run("dump --packets -F offset -o /dev/null --strict --stats packets.json")
            .succeeds();
        let (of_packets, of_flow) = (sample.json("packets.json"), sample.json("stats.json"));
        assert_eq!(of_packets["trace_bytes"], of_flow["trace_bytes"], "{name}");
        assert_eq!(of_packets["ledger"]["bytes"], ledger["bytes"], "{name}");

        let records = Records::parse(&sample.read("perf.data/data"));
        let in_file: u64 = records.list.iter().map(|record| record.trace.len() as u64).sum();
        assert_eq!(ledger["recorded_bytes"], in_file, "{name}");
        assert_eq!(amounts(&ledger["bytes"]).values().sum::<u64>(), in_file, "{name}");

        let threads = ledger["threads"].as_array().unwrap();
        let tracks = Vec::from_iter(timeline.slices.chunk_by(|one, other| one.tid == other.tid));
        assert_eq!(threads.len(), tracks.len(), "{name}");
        for slices in tracks {
            let thread = threads.iter().find(|thread| thread["tid"] == slices[0].tid).unwrap();
            let life = slices.iter().map(|slice| slice.end).max().unwrap() - slices[0].start;
            let times = amounts(&thread["time_ns"]);
            assert_eq!(times.values().sum::<u64>(), life, "{name}: {thread}");
            let off_cpu = slices.iter().filter(|slice| slice.name.starts_with("[off-CPU"));
            let off_cpu: u64 = off_cpu.map(|slice| slice.end - slice.start).sum();
            assert_eq!(times.get("off_cpu").copied().unwrap_or(0), off_cpu, "{name}: {thread}");
        }
    }
}

const LOOP: &str = "main: call f; jz main; syscall\n f: ret";

#[test]
fn each_kind_of_time_has_its_account() {
    let script = "psb; pge main; tnt 10; pgd; out; wait 7000; in; pge main; tnt 11; ovf; wait 3000
        fup main; tnt 10; pgd";
    let sample = Sample::build(LOOP, script);
    sample.run("report --stats stats.json").succeeds();
    let ledger = &sample.json("stats.json")["ledger"];
    let times = amounts(&ledger["threads"][0]["time_ns"]);
    assert_eq!(Vec::from_iter(times.keys().copied()), ["code", "kernel", "off_cpu", "overflow"]);
    assert_eq!(times["off_cpu"], 7100);
    assert!((3000..=3200).contains(&times["overflow"]), "{times:?}");
    assert_eq!(amounts(&ledger["gaps"]), [("overflow", 1)].into());
}

#[test]
fn a_list_of_packets_counts_the_gaps_in_its_window() {
    let script =
        "psb; pge main; tnt 11; ovf; fup main; tnt 11; at 2000000; psb main; tnt 11; tnt 11
        at 3000000; psb main; tnt 11; bytes 0x02 0xff; tnt 11; psb main; tnt 10; pgd";
    let sample = Sample::build(LOOP, script);
    let dump = |window: &str| sample.run(&format!("dump --packets --strict{window}"));
    dump("").fails(3, "1 damaged trace, 1 overflow");
    dump(" --time 0.003,0.0035").succeeds().says("decoded 100.0%").says("no gaps");
}

#[test]
fn the_time_between_snapshots_is_named_and_passes_strict() {
    let script =
        "psb; pge main; tnt 11; snapshot; forget; wait 5000000; psb main; tnt 1110; pgd; snapshot";
    let sample = Sample::build(LOOP, script);
    for command in ["decode", "report", "explain f", "dump --calls"] {
        let run = sample.run(&format!("{command} --strict")).succeeds().says("not recorded");
        assert!(!run.stderr.contains("no gaps"), "{}", run.stderr);
    }
    sample.run("report").succeeds().says("5.00 ms");
}

#[test]
fn a_thread_that_ran_on_an_untraced_cpu_is_not_said_to_have_no_gaps() {
    let visit = "cpu 0; in; psb; pge main; tnt 10; pgd; out; cpu 1; in; wait 9000; out";
    let back = "cpu 0; in; pge main; tnt 10; pgd";
    let run = Sample::build(LOOP, &format!("{visit}; {back}")).run("report --strict").succeeds();
    run.says("nothing lost; not recorded");
    // CPUs are turned on one after another, which is only the recording's edge.
    let late = "out; cpu 1; in; psb; pge main; tnt 10; pgd";
    let run = Sample::build(LOOP, &format!("{visit}; {back}; {late}")).run("report --strict");
    run.succeeds().says("no gaps; not recorded");
}

#[test]
fn a_saved_report_remembers_its_gaps() {
    let sample = Sample::build(LOOP, "psb; pge main; tnt 1110; pgd");
    let diff =
        |after: &str| sample.run(&format!("diff whole.json {after} --strict --fail-above 1%"));
    sample.run("report --format json -o whole.json").succeeds();
    diff("whole.json").succeeds();
    sample.shell("rm program; ptrace-rs report --format json -o nothing.json").succeeds();
    diff("nothing.json").fails(3, "nothing.json: gaps: 1 missing code");

    // So did the first version of the format, by its rows for them.
    let mut first_version = sample.json("nothing.json");
    for added in ["ledger", "warnings"] {
        first_version.as_object_mut().unwrap().remove(added).unwrap();
    }
    sample.write("old.json", first_version.to_string());
    diff("old.json").fails(3, "missing code");

    sample.run("report --format html -o page.html").succeeds();
    assert!(sample.text("page.html").contains("gaps: 1 missing code"));
}
