//! Answers that must stay true, and small, however long or deep the trace is.

use ptrace_rs::DecodeOptions;

use crate::support::*;

const LOOP: &str = "main: call f\n @again: call g; jmp main\n f: ret\n g: ret";

/// It starts with an overflow, whose unknown callers are never returned to.
fn calling(thousands: usize) -> Sample {
    let segment = format!("psb main; tnt {};", "1".repeat(1000));
    Sample::build(LOOP, &format!("psb; pge main; tnt 11; ovf; {}", segment.repeat(thousands)))
}

pub fn peak_kib(sample: &Sample, command: &str) -> u64 {
    let command = format!("ptrace-rs {command} --threads 2 --chunk-size 2K");
    sample.shell(&format!("/usr/bin/time -f %M -o peak {command} >/dev/null")).succeeds();
    number(sample.text("peak").trim())
}

#[test]
fn memory_does_not_grow_with_the_trace() {
    let (short, long) = (calling(2000), calling(14_000));
    for command in [
        "decode --max-slices 10000",
        "decode --max-slices 10000 --inlines --counts",
        "decode --max-slices 0 -o /dev/null",
        "decode --only g --max-slices 0 -o /dev/null",
        "report",
        "report --format tree --inlines",
        "explain g",
    ] {
        // Even one byte for each added event would be 24 MB.
        let limit = peak_kib(&short, command) + 22_000;
        // Growth shows in every run, and the work that piles up behind a preempted thread does not.
        assert!((0..3).any(|_| peak_kib(&long, command) < limit), "{command}: over {limit} KiB");
    }
}

#[test]
fn thinning_fills_the_budget_also_where_durations_are_equal() {
    // `processes` has no CYC packets, and the calls in the loop all take no time.
    let samples = [Sample::unpack("processes"), Sample::unpack("stalls"), calling(1200)];
    for (sample, budget) in samples.iter().zip([2_000, 10_000, 50_000]) {
        let drawn = sample.timeline(&format!("--max-slices {budget} --threads 1"));
        let count = drawn.slices.len() + drawn.instants.len();
        assert!((budget * 8 / 10..=budget).contains(&count), "{count} of {budget}");
        let flags = format!("--max-slices {budget} --threads 16 --chunk-size 3K");
        assert!(sample.timeline(&flags).slices == drawn.slices, "{flags}");
    }
}

#[test]
fn thinning_keeps_every_slice_as_long_as_it_says() {
    let sample = Sample::unpack("exceptions");
    let thinned = sample.timeline("--measured-times --max-slices 3000 --stats stats.json");
    let (stats, whole) = (sample.json("stats.json"), sample.timeline("--measured-times"));
    let least = stats["thinning"]["min_duration_ns"].as_u64().unwrap();
    let long = |timeline: &Timeline| {
        let calls = timeline.slices.iter().filter(|slice| slice.category != "loop");
        Vec::from_iter(calls.filter(|slice| slice.end - slice.start >= least).cloned())
    };
    assert!(long(&thinned).len() > 1000 && long(&thinned) == long(&whole));
    let kept = thinned.slices.iter().filter(|slice| slice.category != "loop").count();
    assert_eq!(stats["thinning"]["dropped_slices"], whole.slices.len() - kept);
}

#[test]
fn only_drawing_stops_at_perfettos_depth() {
    let code = "main: call f; syscall\n f: call leaf; jz @out; call f\n @out: ret\n leaf: ret";
    let (above, below, up) = ("10".repeat(600), "01".repeat(99), "tip @out;".repeat(699));
    let script =
        format!("psb; pge main; tnt {above}; wait 9000; tnt 1; tnt {below}1; {up} tip main+5; pgd");
    let sample = Sample::build(code, &script);
    let text = sample.run("explain leaf -n 1 -o slow.fxt --strict").succeeds().stdout;
    assert!(text.contains("leaf: 700 calls") && text.contains("call 601 "), "{text}");
    assert_eq!(Timeline::parse(&sample.read("slow.fxt")).names(), ["leaf"]);
    assert_eq!(sample.timeline("--only leaf").named("leaf").count(), 700);
    assert_eq!(sample.timeline("").slices.iter().map(|slice| slice.depth).max(), Some(509));
    assert_eq!(sample.slices().0.iter().map(|slice| slice.depth).max(), Some(701));
}

#[test]
fn a_visitor_is_given_every_slice_with_children_first() {
    let sample = Sample::unpack("goroutines");
    let (mut expected, mut visited) = (sample.slices().0, Vec::new());
    let stats =
        sample.open().for_each_slice(&DecodeOptions::default(), |slice| visited.push(slice));
    assert_eq!(stats.unwrap().slices, expected.len() as u64);
    visited.sort_by_key(|slice| slice.tid);
    assert!(
        visited.windows(2).all(|pair| pair[0].tid != pair[1].tid || pair[0].end <= pair[1].end)
    );
    for slices in [&mut expected, &mut visited] {
        slices.sort_by_key(|slice| (slice.tid, slice.depth));
    }
    assert!(visited == expected);
}

/// The first release wrote down every thread, whether or not the trace showed it.
#[test]
fn a_recording_with_over_a_million_threads_opens() {
    let forks: String = (2_000..1_003_000).map(|tid| format!("fork {tid} 100;")).collect();
    let sample = Sample::build(
        "main: call f; syscall\n f: ret",
        &format!("{forks} psb; pge main; tnt 1; pgd"),
    );
    assert!(sample.run("report --format folded").succeeds().stdout.contains("main;f "));
}
