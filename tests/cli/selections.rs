//! A selection by time, thread or CPU gives what the whole decode gives, cut to that selection.

use std::collections::BTreeMap;
use std::fs;
use std::ops::RangeInclusive;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::*;

/// The thread, the start, the end, the depth, the category and the name.
type Drawn = (u64, u64, u64, usize, String, String);

fn cut(whole: &Timeline, times: &RangeInclusive<u64>, tid: Option<u64>) -> Vec<Drawn> {
    let (from, to) = (*times.start(), *times.end());
    let overlapping = whole.slices.iter().filter(|slice| slice.start <= to && slice.end >= from);
    let selected = overlapping.filter(|slice| tid.is_none_or(|tid| tid == slice.tid));
    Vec::from_iter(selected.map(|slice| {
        let is_entered_earlier = slice.start < from && ["call", "tail"].contains(&&*slice.category);
        let category = if is_entered_earlier { "inferred" } else { &slice.category };
        let (start, end) = (slice.start.max(from), slice.end.min(to));
        (slice.tid, start, end, slice.depth, category.into(), slice.name.clone())
    }))
}

fn all_of(timeline: &Timeline) -> Vec<Drawn> {
    cut(timeline, &(0..=u64::MAX), None)
}

fn time_flag(times: &RangeInclusive<u64>) -> String {
    let seconds = |time: &u64| format!("{}.{:09}", time / 1_000_000_000, time % 1_000_000_000);
    format!("--time {},{}", seconds(times.start()), seconds(times.end()))
}

#[track_caller]
fn assert_same(actual: &[Drawn], expected: &[Drawn], flags: &str) {
    let first = actual.iter().zip(expected).find(|(actual, expected)| actual != expected);
    assert_eq!((first, actual.len()), (None, expected.len()), "{flags}");
}

/// The smallest chunks give a sample many checkpoints, and make a larger one's index worth caching.
fn check_windows(name: &str, flags: &str, cached_indexes: usize) {
    let (sample, flags) = (Sample::unpack(name), format!("--measured-times {flags}"));
    let flags = flags.trim_end();
    let whole = sample.timeline(flags);
    let count = std::env::var("WINDOWS").map_or(6, |count| number(&count));
    for seed in 0..count {
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
        let mut below = |limit: u64| random.next_u64() % limit;
        let slice = &whole.slices[below(whole.slices.len() as u64) as usize];
        let from = [slice.start, slice.end, slice.start.midpoint(slice.end)][below(3) as usize];
        let longest = 1 << below(24);
        let times = from - below(2)..=from + 1 + below(longest);
        let tid = (below(3) == 0).then_some(slice.tid);
        let thread = tid.map_or(String::new(), |tid| format!(" --tid {tid}"));
        let flags = format!("--chunk-size 1 {}{thread} {flags}", time_flag(&times));
        let expected = cut(&whole, &times, tid);
        if seed % 3 == 0 {
            drop(fs::remove_dir_all(sample.path(".cache")));
        }
        assert_same(&all_of(&sample.timeline(&flags)), &expected, &flags);
        assert_eq!(sample.cached_indexes().len(), cached_indexes, "{flags}");
    }
}

macro_rules! any_window_is_a_cut_of_the_whole {
    ($($test:ident: $name:literal $flags:literal $cached_indexes:literal,)*) => {$(
        #[test]
        fn $test() {
            check_windows($name, $flags, $cached_indexes);
        }
    )*};
}

any_window_is_a_cut_of_the_whole! {
    windows_among_exceptions: "exceptions" "" 1,
    windows_among_fibers: "fibers" "" 0,
    windows_among_goroutines: "goroutines" "" 0,
    windows_among_processes: "processes" "--show-plumbing" 0,
    windows_among_inlined_functions: "stalls" "--inlines" 1,
}

const NESTED: &str =
    "main: call serve; syscall\n serve: call wait; ret\n wait: syscall\n @back: ret";

#[test]
fn a_thread_that_is_blocked_throughout_a_window_keeps_its_stack() {
    let script = "cpu 0; psb; in; pge main; pgd; out
        wait 5000000; psb; in; pge @back; tip serve+5; tip main+5; pgd";
    let sample = Sample::build(NESTED, script);
    let window = time_flag(&(START_TIME + 1_000_000..=START_TIME + 3_000_000));
    let timeline = sample.timeline(&window);
    assert_eq!(timeline.names(), ["main", "serve", "wait", "[system call]", "[off-CPU: blocked]"]);
    sample.run(&format!("report --tid 100 {window} --format json -o r.json --strict")).succeeds();
    let report = sample.json("r.json");
    let row = |name: &str| {
        report["functions"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap()
    };
    assert_eq!(row("serve")["total"]["time_ns"], 2_000_000);
    assert_eq!(row("[off-CPU: blocked]")["self"]["time_ns"], 2_000_000);
}

fn own_costs(sample: &Sample, flags: &[String]) -> BTreeMap<(String, &'static str), u64> {
    let mut costs = BTreeMap::new();
    for flags in flags {
        sample.run(format!("report --format json -o r.json {flags}").trim_end()).succeeds();
        for row in sample.json("r.json")["functions"].as_array().unwrap() {
            for metric in ["calls", "instructions", "time_ns"] {
                let sum = costs.entry((row["name"].to_string(), metric)).or_default();
                *sum += row["self"][metric].as_u64().unwrap();
            }
        }
    }
    costs
}

#[test]
fn the_cuts_for_all_cpus_add_up_to_the_whole() {
    for name in ["processes", "goroutines"] {
        let sample = Sample::unpack(name);
        let by_cpu = own_costs(&sample, &["--cpu 0".into(), "--cpu 1".into()]);
        assert_eq!(by_cpu, own_costs(&sample, &[String::new()]), "{name}");
    }
}

#[test]
fn a_thread_keeps_its_callers_on_the_cpu_that_it_moves_to() {
    let script = "cpu 0; psb; in; pge main; pgd; out
        cpu 1; wait 5000; psb; in; pge @back; pgd";
    let timeline = Sample::build(NESTED, script).timeline("--cpu 1");
    assert_eq!(timeline.names()[..3], ["main", "serve", "wait"]);
}

fn window_of(sample: &Sample) -> String {
    let whole = sample.timeline("");
    let middle = whole.slices[whole.slices.len() / 2].start;
    format!("--chunk-size 1 {}", time_flag(&(middle..=middle + 20_000)))
}

#[test]
fn a_cached_index_is_used_and_a_damaged_one_changes_nothing() {
    let sample = Sample::unpack("exceptions");
    let flags = window_of(&sample);
    let expected = all_of(&sample.timeline(&flags));
    let [index] = &sample.cached_indexes()[..] else { panic!("no index was kept") };
    let written = || fs::metadata(index).unwrap().modified().unwrap();
    let (first_written, intact) = (written(), fs::read(index).unwrap());
    assert_same(&all_of(&sample.timeline(&flags)), &expected, "cached");
    assert_eq!(written(), first_written);

    let mut flipped = intact.clone();
    flipped[intact.len() / 2] ^= 4;
    for damaged in [&flipped[..], &intact[..intact.len() - 3], b"", b"no index"] {
        fs::write(index, damaged).unwrap();
        assert_same(&all_of(&sample.timeline(&flags)), &expected, "damaged");
        assert_ne!(fs::read(index).unwrap(), damaged);
    }
    fs::remove_dir_all(sample.path(".cache")).unwrap();
    sample.write(".cache", "a file in the way");
    assert_same(&all_of(&sample.timeline(&flags)), &expected, "unwritable");
}

#[test]
fn an_index_is_not_believed_after_the_code_or_the_recording_changes() {
    let sample = Sample::unpack("exceptions");
    let flags = window_of(&sample);
    let expected = all_of(&sample.timeline(&flags));
    sample.shell("rm -r .cache; mkdir away; mv perf.data/{symfs,buildid} away").succeeds();
    let without_code = all_of(&sample.timeline(&flags));
    assert!(without_code != expected && sample.cached_indexes().len() == 1);
    sample.shell("mv away/* perf.data").succeeds();
    assert_same(&all_of(&sample.timeline(&flags)), &expected, "with the code back");

    let mut bytes = sample.read("perf.data/data");
    let quarter = bytes.len() / 4;
    bytes[quarter..quarter + 64].fill(0x02);
    sample.write("perf.data/data", bytes);
    let with_cache = all_of(&sample.timeline(&flags));
    sample.shell("rm -r .cache").succeeds();
    assert_same(&with_cache, &all_of(&sample.timeline(&flags)), "after damage");
    assert_eq!(fs::read_dir(sample.path("perf.data")).unwrap().count(), 3);
}
