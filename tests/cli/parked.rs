//! Calls whose fibers were parked. The expected counts follow from the samples' sources.

use serde_json::Value;

use crate::support::*;

fn json(sample: &Sample, command: &str) -> Value {
    serde_json::from_str(&sample.run(command).succeeds().stdout).unwrap()
}

fn counts(explanation: &Value) -> [u64; 3] {
    ["calls", "cut_calls", "guessed_calls"].map(|field| explanation[field].as_u64().unwrap())
}

#[test]
fn a_goroutines_call_is_one_call_through_channels_yields_and_stack_growth() {
    let sample = Sample::unpack("goroutines");
    for (function, calls) in [("send", 30), ("yieldAt", 30), ("yielder", 3), ("grow", 2)] {
        let explained = json(&sample, &format!("explain main.{function} --json --top 30"));
        assert_eq!(counts(&explained), [calls, 0, 0], "{function}");
        for call in explained["slowest"].as_array().unwrap() {
            let parts = call["time_ns"].as_object().unwrap().values();
            assert_eq!(call["duration_ns"], parts.map(|time| time.as_u64().unwrap()).sum::<u64>());
            assert!(!function.starts_with("yield") || call["time_ns"]["parked"] != 0, "{call}");
        }
    }
}

#[test]
fn a_parked_call_lasts_from_its_entry_to_its_return() {
    let sample = Sample::unpack("goroutines");
    let timeline = sample.timeline("--measured-times");
    // There is one producer, so its calls of `send` follow each other, and each ends with a marker.
    let mut markers = Vec::from_iter(timeline.named("main.markSent").map(|slice| slice.end));
    markers.sort();
    let explained = json(&sample, "explain main.send --json --top 30");
    let times = |call: &Value| ["start_ns", "duration_ns"].map(|at| call[at].as_u64().unwrap());
    let mut calls = Vec::from_iter(explained["slowest"].as_array().unwrap().iter().map(times));
    calls.sort();
    assert_eq!(calls.len(), markers.len());
    for (index, [start, duration]) in calls.into_iter().enumerate() {
        assert!(index == 0 || start >= markers[index - 1]);
        assert!((markers[index]..markers[index] + 100).contains(&(start + duration)));
    }
}

#[test]
fn fibers_that_look_alike_are_joined_by_a_guess_that_says_so() {
    let sample = Sample::unpack("fibers");
    // Each of three rounds leaves its 24 fibers parked.
    assert_eq!(counts(&json(&sample, "explain park --json")), [648 - 72, 72, 648 - 72]);
    assert!(sample.run("explain park").succeeds().stdout.contains("a guess"));
    assert_eq!(counts(&json(&sample, "explain run_pass --json")), [27, 0, 0]);
    assert_eq!(counts(&json(&sample, "explain coroutine_step --json")), [30, 1, 0]);
}

#[test]
fn reports_time_parked_calls_however_the_work_is_divided() {
    let sample = Sample::unpack("goroutines");
    let functions =
        |flags: &str| json(&sample, &format!("report --format json {flags}"))["functions"].clone();
    let whole = functions("--threads 1");
    let row = whole.as_array().unwrap().iter().find(|row| row["name"] == "main.yieldAt").unwrap();
    assert_eq!(row["durations"]["count"], 60);
    assert_eq!(whole, functions("--chunk-size 1K --threads 3"));
    // A timeline leaves an index that does not tell the fibers apart.
    sample.run("decode --chunk-size 1K").succeeds();
    assert_eq!(whole, functions("--chunk-size 1K --time 0,1000"));
    sample.run("explain main.yielder -o yielder.fxt --inlines").succeeds();
    sample.run("report --frames managed").fails(1, "names no JIT code");
}

#[test]
fn time_on_the_cpu_leaves_parked_calls_out_even_if_no_thread_waited() {
    let sample = Sample::unpack("fibers");
    let first_wait = sample.timeline("").named("[off-CPU: blocked]").next().unwrap().start;
    let report = format!("report --format json --time 0,{}ns", first_wait - 1000);
    let timed = |flags: &str| {
        let report = json(&sample, &format!("{report}{flags}"));
        let counts = report["functions"].as_array().unwrap().iter();
        counts.filter_map(|row| row["durations"]["count"].as_u64()).sum::<u64>()
    };
    assert_eq!(json(&sample, &format!("{report} --waits"))["waits"], 0);
    assert!(timed(" --on-cpu") < timed(""));
}

#[test]
fn a_call_that_parks_for_long_stands_out_and_chunks_change_nothing() {
    let sample = Sample::unpack("goroutines");
    let standouts = json(&sample, "explain --json --top 999");
    let mut functions = standouts["functions"].as_array().unwrap().iter();
    assert!(functions.any(|it| it["function"] == "main.send"), "{standouts:#}");
    let explained = |size: &str| {
        json(&sample, &format!("explain main.send --json --top 30 --chunk-size {size}"))
    };
    assert_eq!(explained("1")["slowest"], explained("1G")["slowest"]);
}
