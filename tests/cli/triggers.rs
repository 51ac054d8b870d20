//! Timed calls and spans, on this machine's own kernel. `tests/record/calls.c` has the truth.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use crate::support::*;

const SLOW_NS: u64 = 300_000_000;
const SLOW_CALL: &str = "0xd";

fn workload(flags: &str) -> Sample {
    let sample = Sample::empty();
    sample.write("calls.c", include_str!("../record/calls.c"));
    sample.shell(&format!("gcc -O2 -g {flags} -o calls calls.c")).succeeds();
    sample
}

fn record(sample: &Sample, flags: &str, function: &str) -> Run {
    sample.run(&format!("record --no-wakeups --sampling {flags} -- ./calls {function}"))
}

/// On a busy machine another call may be slow as well.
fn slow_call(sample: &Sample) -> Event {
    let mut spans = sample.timeline("").spans;
    spans.retain(|span| span.arguments["arg0"] == SLOW_CALL);
    assert_eq!(spans.len(), 1, "{spans:?}");
    spans.remove(0)
}

const EVERY_SLOW_CALL: &str = "--slower-than 200ms --snapshots 0 --cooldown 0s";

#[test]
fn a_call_of_any_shape_is_timed_from_its_entry_to_its_return() {
    let shapes = ["plain", "recursive", "tail", "tail_to_library", "ping", "switches", "escapes"];
    let shapes = shapes.map(|name| (name, name));
    std::thread::scope(|scope| {
        for flags in ["", "-no-pie -fno-pie", "-fno-plt -fcf-protection -s -rdynamic"] {
            scope.spawn(move || {
                let sample = workload(flags);
                let has_known_callers = !flags.contains("-rdynamic");
                let direct = has_known_callers.then_some(("called_directly", "one_caller"));
                for (timed, run) in shapes.into_iter().chain(direct) {
                    let said =
                        record(&sample, &format!("--trigger {timed} {EVERY_SLOW_CALL}"), run);
                    said.succeeds().says(&format!("in {timed} (arg0 {SLOW_CALL}, arg1 0x7)"));
                    let span = slow_call(&sample);
                    assert_eq!(span.name, format!("trigger: {timed}"), "{flags}");
                    let [own, breakpoints] =
                        ["duration_ns", "breakpoint_ns"].map(|name| number(&span.arguments[name]));
                    assert!(own + breakpoints >= SLOW_NS && breakpoints > 0, "{span:?}");
                    assert_eq!(
                        (span.end - span.start, &*span.arguments["arg1"]),
                        (own + breakpoints, "0x7")
                    );
                }
            });
        }
    });
}

#[test]
fn a_slow_call_that_left_no_sample_is_still_shown() {
    let sample = workload("");
    record(&sample, "-F 1 --trigger plain --slower-than 200ms --after 1h", "plain briefly")
        .succeeds()
        .says("with 0 samples");
    assert_eq!(slow_call(&sample).name, "trigger: plain");
    sample.run("report").succeeds();
}

#[test]
fn too_many_exits_are_refused_with_spans_that_work() {
    let sample = workload("");
    let refusal = record(&sample, "--trigger branchy --slower-than 1ms", "branchy");
    let refusal = refusal.fails(1, "need 5 hardware breakpoints, and 4 are free").stderr;
    let spans = refusal.lines().filter_map(|line| line.trim().strip_prefix("--trigger-span "));
    let spans = Vec::from_iter(spans.map(|line| line.split(' ').next().unwrap()));
    assert_eq!(spans.len(), 4, "{refusal}");
    // Call 13 takes the third return.
    record(&sample, &format!("--trigger-span {} {EVERY_SLOW_CALL}", spans[2]), "branchy")
        .succeeds();
    assert!(slow_call(&sample).name.contains(" → "));
}

#[test]
fn a_tail_call_that_cannot_be_followed_is_said_everywhere() {
    let sample = workload("");
    record(&sample, &format!("--trigger tail_to_branchy {EVERY_SLOW_CALL}"), "tail_to_branchy")
        .succeeds()
        .says("a tail call to branchy, it is timed only until that jump")
        .says("before a tail call");
    assert_eq!(slow_call(&sample).name, "trigger: tail_to_branchy, until its tail call");
}

#[test]
fn when_nothing_fires_the_calls_are_counted() {
    let sample = workload("");
    let never =
        |timed: &str, run| record(&sample, &format!("{timed} --slower-than 1h"), run).succeeds();
    let said =
        never("--trigger recursive", "recursive").says("80 calls passed, and the longest took");
    assert!(!said.stderr.contains("inlined"), "{}", said.stderr);
    never("--trigger escapes", "escapes").says("1 call passed").says("19 calls had not returned");
    never("--trigger-span plain,work", "plain").says("20 spans passed");
    never("--trigger-span plain,tiny", "plain").says("20 spans began and did not reach the stop");
    never("--trigger tiny", "plain").says("no traced thread reached it");
}

#[test]
fn after_keeps_recording_and_gathers_the_spans_that_end_meanwhile() {
    let sample = workload("");
    let flags = "--trigger plain --slower-than 0s --after 1h";
    record(&sample, flags, "plain").succeeds().says("19 more fired with it");
    let spans = sample.timeline("").spans;
    assert_eq!(spans.len(), 20);
    let slow = slow_call(&sample);
    let until = slow.start + 1000;
    let (seconds, fraction) = (until / 1_000_000_000, until % 1_000_000_000);
    let cut = sample.timeline(&format!("--time 0,{seconds}.{fraction:09}")).spans;
    assert_eq!((cut.len(), cut[13].start, cut[13].end), (14, slow.start, until));

    let started = std::time::Instant::now();
    sample
        .run("record --no-wakeups --sampling --trigger clock_nanosleep --after 300ms -- sleep 1000")
        .succeeds();
    assert!(started.elapsed().as_millis() >= 300);
}

#[test]
fn without_a_cooldown_no_call_is_missed() {
    let sample = workload("");
    record(&sample, "--trigger plain --slower-than 0s --snapshots 0 --cooldown 0s", "plain")
        .succeeds();
    let spans = sample.timeline("").spans;
    let numbers = spans.iter().map(|span| span.arguments["arg0"].clone());
    assert!(numbers.eq((0..20).map(|number| format!("{number:#x}"))), "{spans:?}");
}

#[test]
fn the_cost_of_breakpoints_is_said_and_is_not_the_functions() {
    let sample = workload("");
    record(
        &sample,
        "-F 5000 --call-graph fp --sideband-size 8M --trigger tiny --slower-than 1h",
        "busy",
    )
    .succeeds()
    .says("of the target's CPU time: 40,000 hits");
    let chains = sample.run("dump --samples --fields chain").succeeds().stdout;
    let ending_in = |end| chains.lines().filter(|chain| chain.trim_end().ends_with(end)).count();
    assert!(ending_in("tiny > [breakpoint]") > 5 * ending_in("tiny"), "{chains}");
}

#[test]
fn an_ambiguous_place_lists_addresses_that_work() {
    let sample = Sample::empty();
    let copies = String::from_iter(
        (0..5).map(|n| format!("__attribute__((noipa)) void f{n}(void) {{ shared(); }}\n")),
    );
    let source = "volatile int sink;\nstatic inline void shared(void) { sink = 1; }\n";
    sample.write("five.c", format!("{source}{copies}int main(void) {{ f3(); }}"));
    sample.shell("gcc -O2 -g -o five five.c").succeeds();
    let refusal = sample
        .run("record --no-wakeups --sampling --trigger five.c:2 -- ./five")
        .fails(1, "by address")
        .stderr;
    let line = refusal.lines().find(|line| line.ends_with("in f3")).expect(&refusal);
    let address = line.split_whitespace().next().unwrap();
    sample
        .run(&format!("record --no-wakeups --sampling --trigger {address} -- ./five"))
        .succeeds()
        .says(&format!("hit {address}"));
}

#[test]
fn an_upgraded_program_is_warned_of() {
    let sample = workload("");
    sample.write("upgrade", "./calls none; cp calls new; mv new calls; ./calls none; ./calls none");
    let said = sample
        .run("record --no-wakeups --sampling --trigger plain@./calls -- sh upgrade")
        .succeeds()
        .stderr;
    assert_eq!(said.matches("than the one that plain was found in").count(), 1, "{said}");
}

#[test]
fn a_jits_function_is_found_by_the_name_in_its_script() {
    let sample = Sample::empty();
    sample.write("tiers.c", include_str!("../record/tiers.c"));
    let said = sample
        .shell(
            "gcc -O2 -o tiers tiers.c; mkfifo told; ./tiers >told & read -r address <told
            trap 'kill $!; rm /tmp/perf-$!.map' EXIT; echo $address
            ptrace-rs record --no-wakeups --sampling -p $! --trigger handle --duration 1m",
        )
        .succeeds();
    let places = Vec::from_iter(said.stderr.lines().filter(|line| line.starts_with("    0x")));
    assert_eq!(places, [format!("    {}  JS:*handle app.js:3:9", said.stdout.trim())]);
    said.says("hit JS:*handle app.js:3:9 (arg0 0x2a");
}

#[test]
fn what_cannot_be_timed_is_refused() {
    let sample = workload("");
    record(&sample, "--trigger _start --slower-than 1ms", "plain").fails(1, "never returns");
    let source = include_str!("../record/calls.c");
    let line = 1 + source.lines().position(|line| line.contains("sink = number;")).unwrap();
    record(&sample, &format!("--trigger calls.c:{line} --slower-than 1ms"), "plain")
        .fails(1, "not the start of a function");
    record(&sample, "--after 1ms", "plain").fails(2, "--trigger");
    record(&sample, "--only-between plain,work", "plain").fails(2, "cannot be used with");
}
