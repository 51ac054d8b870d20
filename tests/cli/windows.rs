//! What began before a window, or ends after it. The whole recording gives the expected values.

use serde_json::Value;

use crate::support::*;

fn json(sample: &Sample, command: &str) -> Value {
    serde_json::from_str(&sample.run(command).succeeds().stdout).unwrap()
}

fn ns(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn window(from: u64, to: u64) -> String {
    format!("--time {from}ns,{to}ns")
}

#[test]
fn a_task_that_waits_across_an_edge_is_cut_there() {
    let sample = Sample::unpack("tasks");
    let list = |flags: &str| json(&sample, &format!("report --requests --sort max {flags}"));
    let slow = &list("--format json")["requests"][0];
    let (start, end) = (ns(&slow["start_ns"]), ns(&slow["start_ns"]) + ns(&slow["duration_ns"]));
    let [early, late] = [start + (end - start) / 3, end - (end - start) / 3];
    for (from, to) in [(start - 1000, late), (early, late), (early, end + 1000)] {
        let cut = &list(&format!("--format json {}", window(from, to)))["requests"][0];
        assert_eq!((&cut["number"], &cut["whole"]), (&slow["number"], &false.into()));
        assert_eq!(ns(&cut["duration_ns"]), to.min(end) - from.max(start));
        assert!(ns(&cut["waiting_ns"]) >= late - early);
    }
    let calls = |flags: &str| {
        ns(&json(&sample, &format!("report --format json {flags}"))["total"]["calls"])
    };
    let within_poll = start + 100;
    assert_eq!(
        calls(&window(0, within_poll)) + calls(&window(within_poll + 1, 9 * end)),
        calls("--top 0")
    );
}

#[test]
fn a_span_is_cut_like_the_timeline_that_has_it() {
    let code = "main: call first; call work; call last; call work; syscall
        first: ret\n work: jz @done\n @done: ret\n last: ret";
    let work = "wait 9000; tnt 1; wait 9000; tnt 1";
    let sample = Sample::build(code, &format!("psb; pge main; tnt 1; {work}; tnt 1; {work}; pgd"));
    let whole = sample.timeline("");
    let names_within = |call: usize| {
        let start = whole.named("work").nth(call).unwrap().start;
        let flags = format!("--between first,last {}", window(start + 1000, start + 2000));
        Vec::from_iter(sample.timeline(&flags).slices.into_iter().map(|slice| slice.name))
    };
    assert_eq!(names_within(0), ["main", "work"]);
    assert_eq!(names_within(1).len(), 0);

    let sample = Sample::unpack("lock");
    let slices = |flags: &str| {
        let between = "--between update_book,pthread_mutex_unlock --measured-times";
        let slices = sample.timeline(&format!("{between} {flags}")).slices.into_iter();
        Vec::from_iter(slices.map(|slice| (slice.tid, slice.start, slice.end, slice.name)))
    };
    assert!(slices("--time 0,9") == slices("") && slices("--cpu 0,1") == slices(""));
}

#[test]
fn the_lines_of_a_recursion_add_up_in_a_window() {
    let sample = Sample::unpack("lock");
    let (function, timeline) = ("std::__introsort_loop", sample.timeline("--measured-times"));
    let calls = timeline.slices.iter().filter(|slice| slice.name.contains(function));
    let longest = calls.max_by_key(|slice| slice.end - slice.start).unwrap();
    let flags = window(longest.start.midpoint(longest.end), longest.end + 1000);
    let report = json(&sample, &format!("report --format json {flags}"));
    let mut rows = report["functions"].as_array().unwrap().iter();
    let total = ns(&rows.find(|row| row["name"] == *longest.name).unwrap()["total"]["time_ns"]);
    for size in ["1", "1G"] {
        let annotate = format!("annotate {function} --json --chunk-size {size} {flags}");
        let times = &json(&sample, &annotate)["functions"][0];
        let parts = ["self_ns", "callee_ns", "kernel_ns", "off_cpu_ns"].map(|it| ns(&times[it]));
        assert!(parts.iter().sum::<u64>().abs_diff(total) < 100, "{parts:?} against {total}");
    }
}

/// The slowest call of `update_book`, which waits for a mutex.
fn slow_update(sample: &Sample) -> (Value, u64, u64) {
    let call = json(sample, "explain update_book --json")["slowest"][0].clone();
    let (start, duration) = (ns(&call["start_ns"]), ns(&call["duration_ns"]));
    (call, start, start + duration)
}

#[test]
fn a_line_keeps_the_time_of_a_call_that_it_made_before_the_window() {
    let sample = Sample::unpack("lock");
    let (call, start, end) = slow_update(&sample);
    let flags = format!("--tid {} {}", call["tid"], window(start.midpoint(end), end + 100));
    let annotated = json(&sample, &format!("annotate update_book --json {flags}"));
    let lines = annotated["functions"][0]["lines"].as_array().unwrap();
    let worst = lines.iter().rev().max_by_key(|line| line["off_cpu_ns"].as_u64()).unwrap();
    assert_eq!(worst["line"], call["cause"]["line"]);
    assert!(ns(&worst["off_cpu_ns"]) > (end - start) * 9 / 20, "{worst}");
}

#[test]
fn a_wait_keeps_a_waker_from_after_the_window_but_gets_no_arrow() {
    let sample = Sample::unpack("lock");
    let (call, start, end) = slow_update(&sample);
    let window = window(start + (end - start) / 3, start.midpoint(end));
    let waits =
        json(&sample, &format!("report --waits --format json --tid {} {window}", call["tid"]));
    assert_eq!((&waits["wakers"][0]["name"], ns(&waits["seen"])), (&"janitor".into(), 1));
    let arrows = sample.timeline(&window).arrows;
    assert!(arrows.iter().all(|(_, to)| call["tid"] != to.tid));
    let early = format!("--tid {} --time {}ns,{}ns", call["tid"], start + 5000, start + 9000);
    let waits = json(&sample, &format!("report --waits --format json {early}"));
    assert_eq!((&waits["wakers"][0]["name"], ns(&waits["runnable_ns"])), (&"janitor".into(), 0));
}

#[test]
fn a_listing_tells_of_a_gap_that_its_window_starts_in() {
    let script = "psb; pge main; tnt 11; ovf; wait 9000; fup main; tnt 11; tnt 11; tnt 10; pgd";
    let sample = Sample::build("main: call f; jz main; syscall\n f: ret", script);
    let gap = sample.timeline("").named("[overflow]").next().unwrap().clone();
    let dump = |from| sample.run(&format!("dump --calls --strict --time {from}ns,"));
    dump(gap.start + 1000).fails(3, "1 overflow");
    dump(gap.end + 50).succeeds().says("no gaps");
}

#[test]
fn a_diff_says_when_its_sides_were_not_made_alike() {
    let sample = Sample::unpack("lock");
    let reports = "for flag in inlines on-cpu tid=111; do
        ptrace-rs report --format json --$flag -o ${flag%=*}.json; done
        ptrace-rs report --format json -o whole.json";
    sample.shell(reports).succeeds();
    sample.run("diff inlines.json perf.data").fails(1, "(--inlines, against none)");
    sample.run("diff whole.json on-cpu.json").fails(1, "(none, against --on-cpu)");
    sample.run("diff inlines.json inlines.json --strict").succeeds();
    sample.run("diff whole.json perf.data --tid 111 --strict").fails(3, "cannot cut");
    sample.run("diff tid.json perf.data --strict").fails(3, "not both are of a selection");
    sample.run("diff tid.json perf.data --tid 111 --strict --fail-above 0%").succeeds();
}
