//! `explain` across threads, on workloads whose waits have a known cause.

use serde_json::Value;

use crate::explain::explained;
use crate::support::*;

/// For each function: the kind of cause, its place, and each thread waited for with its stack's end.
const CAUSES: &str = include_str!("../../samples/workloads/waits/causes.tsv");

/// Without a Rust function's module.
fn bare(name: &Value) -> &str {
    name.as_str().unwrap().rsplit("::").next().unwrap()
}

/// In the form of a line of `CAUSES`.
fn account(function: &str, call: &Value) -> String {
    let link = |wait: &Value| {
        let stack = Vec::from_iter(wait["stack"].as_array().unwrap().iter().map(bare));
        format!("{}:{}", bare(&wait["thread"]), stack[stack.len().saturating_sub(2)..].join(";"))
    };
    let chain = Vec::from_iter(call["waits"].as_array().unwrap().iter().map(link)).join(" ");
    let (cause, chain) = (&call["cause"], if chain.is_empty() { "-" } else { &chain });
    [function, bare(&cause["kind"]), bare(&cause["function"]), chain].join("\t")
}

/// Each fifth call of each function, with its truth.
fn planted_calls(sample: &Sample) -> Vec<(&'static str, String, Value)> {
    let mut calls = Vec::new();
    for truth in CAUSES.lines() {
        let function = truth.split('\t').next().unwrap();
        let explanation = explained(sample, &format!("{function} -n 25"));
        let slowest = explanation["slowest"].as_array().unwrap().iter();
        let planted = slowest.filter(|call| call["number"].as_u64().unwrap() % 5 == 0);
        calls.extend(planted.map(|call| (truth, account(function, call), call.clone())));
    }
    assert_eq!(calls.len(), 35);
    calls
}

fn evidence(call: &Value) -> impl Iterator<Item = &str> {
    call["waits"].as_array().unwrap().iter().map(|wait| bare(&wait["evidence"]))
}

#[test]
fn with_wakeups_every_chain_is_right_and_seen() {
    for name in ["waits", "rust-waits"] {
        for (truth, found, call) in planted_calls(&Sample::unpack(name)) {
            assert_eq!(found, truth, "{name}");
            assert!(evidence(&call).all(|evidence| evidence == "seen"), "{name}: {call}");
            let is_timer = call["off_cpu"]["woken_by"]["kind"] == "timer";
            assert_eq!(is_timer, truth.contains("timer"), "{name}: {call}");
        }
    }
}

#[test]
fn without_wakeups_nine_chains_in_ten_are_right_and_only_likely() {
    for name in ["waits", "rust-waits"] {
        let sample = Sample::unpack(name);
        let mut data = sample.read("perf.data/data");
        while let Some(at) = data.windows(12).position(|bytes| bytes == b"sched_waking") {
            data[at..at + 12].copy_from_slice(b"other_events");
        }
        sample.write("perf.data/data", data);
        let mut calls = planted_calls(&sample);
        // The switch records still show a neighbour, and a timer is no thread.
        calls.retain(|(truth, ..)| truth.contains("blocked") && !truth.ends_with('-'));
        assert!(calls.iter().flat_map(|(.., call)| evidence(call)).all(|it| it == "likely"));
        let right = calls.iter().filter(|(truth, found, _)| truth == found).count();
        assert!(right * 10 >= calls.len() * 9, "{name}: {right} of {}", calls.len());
    }
}

#[test]
fn the_readme_shows_what_the_lock_sample_gives() {
    let text = Sample::unpack("lock").run("explain handle_request --top 2").succeeds().stdout;
    assert!(text.contains("waiting for janitor in housekeeping > compact_book"), "{text}");
    let readme = include_str!("../../README.md");
    let example = readme.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
    for line in example.lines().filter(|&line| line != "...") {
        assert!(text.lines().any(|printed| printed == line), "no {line:?} in:\n{text}");
    }
}

#[test]
fn a_selection_of_threads_chooses_the_calls_and_hides_no_waker() {
    let sample = Sample::unpack("waits");
    let all = explained(&sample, "serve_chain");
    let flags = format!("--tid {} --threads 3 --chunk-size 2K", all["slowest"][0]["tid"]);
    let one = explained(&sample, &format!("serve_chain {flags} -o slow.fxt"));
    assert_eq!([&one["slowest"], &one["causes"]], [&all["slowest"], &all["causes"]]);
    assert_eq!(all["causes"][0]["waited_for"][0]["thread"], "archiver");

    let timeline = Timeline::parse(&sample.read("slow.fxt"));
    for function in ["serve_chain", "write_log", "compress_log"] {
        assert_eq!(timeline.named(function).count(), 3, "{function}");
    }
    assert_eq!(timeline.named("keep_busy").count(), 0);
    let first = timeline.slices.iter().map(|slice| slice.start).min().unwrap();
    assert!(timeline.counters.iter().chain(&timeline.instants).all(|event| event.start >= first));
}

#[test]
fn a_call_that_spins_for_longer_than_it_sleeps_still_names_its_waker() {
    let code = "main: call lock; jz main; syscall
        lock: jz @taken; syscall\n @taken: ret";
    let usual = "tnt 1; tnt 1; tnt 1;".repeat(6);
    let chain = |sleep: u64| {
        let script = format!(
            "cpu 0; in; psb; pge main; {usual} wait 50000; tnt 0; pgd; out; wait {sleep}
             thread 7 7; wake 100; thread 100; in; pge @taken; tnt 1; tnt 0; pgd"
        );
        let explanation = explained(&Sample::build(code, &script), "lock");
        let call = &explanation["slowest"][0];
        assert_ne!(call["cause"]["kind"], "blocked");
        assert_eq!(explanation["causes"][0]["waited_for"].as_array().unwrap().len(), 0);
        call["waits"][0]["tid"].as_u64()
    };
    assert_eq!([chain(40_000), chain(4_000)], [Some(7), None]);
}
