//! Waits and their wakers, in reports and timelines.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::size::peak_kib;
use crate::support::*;

fn report(sample: &Sample, flags: &str) -> Value {
    let run = sample.run(format!("report --format json {flags}").trim_end()).succeeds();
    serde_json::from_str(&run.stdout).unwrap()
}

fn rows(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn row<'a>(list: &'a Value, field: &str, end: &str) -> &'a Value {
    let is_wanted = |row: &&Value| row[field].as_str().is_some_and(|text| text.ends_with(end));
    rows(list).find(is_wanted).unwrap_or_else(|| panic!("no {end} in {list:#}"))
}

/// Makes it a recording of some other tracepoint.
fn hide_wakeups(sample: &Sample) {
    sample.shell("sed -i 's/name: sched_waking/name: sched_hidden/' perf.data/data").succeeds();
}

/// From the workloads' source: where the server or a helper waits, how, and for whom.
const WAITS: [(&str, &str, &str, &str); 6] = [
    ("update_book", "mutex", "janitor", "housekeeping"),
    ("read_prices", "reader-writer lock", "repricer", "reprice"),
    ("take_job", "condition variable", "producer", "produce"),
    ("read_reply", "read", "backend", "answer"),
    ("update_index", "mutex", "indexer", "reindex"),
    ("write_log", "mutex", "archiver", "rotate_log"),
];

fn assert_wakers(sample: &Sample, evidence: &str) -> Value {
    let waits = report(sample, "--waits");
    for (function, kind, thread, from) in WAITS {
        let place = row(&waits["places"], "function", function);
        let waker = row(&place["wakers"], "function", from);
        assert_eq!(
            json!([place["kind"], place["waits"], waker["name"], waker[evidence]]),
            json!([kind, 5, thread, 5]),
            "{place:#}"
        );
    }
    let sleep = row(&waits["places"], "function", "back_off");
    assert_eq!(json!([sleep["kind"], sleep["wakers"][0]["party"]]), json!(["sleep", "timer"]));
    // Five times a millisecond's work.
    assert!(row(&waits["cpu_users"], "name", "neighbour")["time_ns"].as_u64() > Some(5_000_000));
    waits
}

#[test]
fn wakers_are_seen_with_wakeup_events_and_nearly_all_deduced_without() {
    for name in ["waits", "rust-waits"] {
        let sample = Sample::unpack(name);
        let wakers = |evidence: &str| {
            let arrows = sample.timeline("").arrows.into_iter();
            let arrows = arrows.filter(|(_, to)| to.arguments["evidence"] == evidence);
            BTreeMap::from_iter(arrows.map(|(from, to)| ((to.tid, to.start), from.tid)))
        };
        assert_wakers(&sample, "seen");
        let seen = wakers("seen");
        hide_wakeups(&sample);
        assert_eq!(assert_wakers(&sample, "likely")["seen"], 0);
        let likely = wakers("likely");
        let found = seen.iter().filter_map(|(wait, waker)| Some(likely.get(wait)? == waker));
        let (right, wrong): (Vec<bool>, Vec<bool>) = found.partition(|&is_right| is_right);
        let (right, wrong, all) = (right.len(), wrong.len(), seen.len());
        assert!(
            all > 250 && right * 100 >= all * 90 && wrong * 100 <= all,
            "{right}, {wrong} of {all}"
        );
    }
}

#[test]
fn a_timelines_states_and_arrows_add_up_to_the_report() {
    let sample = Sample::unpack("lock");
    for has_wakeups in [true, false] {
        let (waits, timeline) = (report(&sample, "--waits"), sample.timeline(""));
        assert_eq!(report(&sample, "--waits --threads 3 --chunk-size 1"), waits);
        assert!(sample.timeline("--threads 3 --chunk-size 1").arrows == timeline.arrows);
        for thread in rows(&waits["threads"]) {
            let tid = thread["tid"].as_u64().unwrap();
            assert_eq!(thread["blocked_ns"], timeline.time_as(tid, State::Blocked));
            assert_eq!(thread["runnable_ns"], timeline.time_as(tid, State::Runnable));
            let by_threads = rows(&thread["wakers"]).filter(|waker| waker["party"] == "thread");
            assert_eq!(
                by_threads.map(|waker| waker["waits"].as_u64().unwrap()).sum::<u64>(),
                timeline.arrows.iter().filter(|(_, to)| to.tid == tid).count() as u64
            );
        }
        let unlock = timeline.named("housekeeping").next().unwrap();
        let (from, to) = timeline
            .arrows
            .iter()
            .find(|(from, _)| from.tid == unlock.tid && from.name.contains("worker"))
            .unwrap();
        // The janitor exits just after this unlock, and the trace alone cannot tell which of the
        // two system calls woke the worker.
        assert!(unlock.start < from.start && (from.start < unlock.end || !has_wakeups));
        let mut locks = timeline.named("update_book").filter(|call| call.tid == to.tid);
        assert!(locks.any(|call| call.start < from.start && to.start < call.end));
        hide_wakeups(&sample);
    }
}

#[test]
fn a_selected_thread_keeps_its_wakers_and_a_chosen_call_its_arrows() {
    let sample = Sample::unpack("lock");
    hide_wakeups(&sample);
    let whole = report(&sample, "--waits");
    let worker = row(&whole["threads"], "name", "worker-0");
    let alone = report(&sample, &format!("--waits --tid {}", worker["tid"]));
    assert_eq!(alone["threads"], json!([worker]));

    let (locks, timeline) =
        (row(&whole["places"], "kind", "mutex"), sample.timeline("--only update_book"));
    let blocked = timeline.states.keys().map(|&tid| timeline.time_as(tid, State::Blocked));
    assert_eq!(locks["blocked_ns"], blocked.sum::<u64>());
    assert_eq!(locks["likely"], timeline.arrows.len());
    assert!(timeline.arrows.iter().any(|(_, to)| to.name == "likely woken by janitor"));
}

#[test]
fn a_budget_keeps_the_longest_waits_and_says_so() {
    let sample = Sample::unpack("lock");
    sample.run("decode --max-slices 900").succeeds().says("shortest waits have no arrows");
    let (thinned, whole) = (Timeline::parse(&sample.read("trace.fxt")), sample.timeline(""));
    assert!(thinned.slices.len() + thinned.instants.len() <= 900);
    let durations = |timeline: &Timeline| {
        let changes = timeline.states.values().flat_map(|changes| {
            let running =
                changes.iter().enumerate().filter(|(_, change)| change.1 == State::Running);
            let starts = Vec::from_iter(running.map(|(index, _)| index));
            Vec::from_iter(
                starts.windows(2).map(|pair| changes[pair[1]].0 - changes[pair[0] + 1].0),
            )
        });
        let mut durations = Vec::from_iter(changes);
        durations.sort_unstable_by(|a, b| b.cmp(a));
        durations
    };
    assert_eq!(durations(&thinned), durations(&whole)[..900 / 30]);
}

#[test]
fn time_on_the_cpu_and_waiting_make_up_the_whole() {
    let code = "main: call nap; call nap; syscall\nnap: syscall\nback: ret";
    let nap = "pgd; out; wait 1000000; in; pge back; tnt 1";
    let sample = Sample::build(code, &format!("cpu 0; in; psb; pge main; {nap}; {nap}; pgd"));
    let longest = |flags| {
        row(&report(&sample, flags)["functions"], "name", "nap")["durations"]["max_ns"].as_u64()
    };
    assert!(longest("") > Some(990_000) && longest("--on-cpu") < Some(1000));

    let sample = Sample::unpack("lock");
    let stacks = |flags: &str| {
        let folded = sample.run(&format!("report --format folded {flags}")).succeeds().stdout;
        let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
        BTreeMap::from_iter(lines.map(|(stack, time)| (stack.to_owned(), number(time))))
    };
    let (mut parts, waiting) = (stacks("--on-cpu --chunk-size 1"), stacks("--waits"));
    assert!(parts.keys().all(|stack| !stack.contains("off-CPU")));
    assert_eq!(report(&sample, "--waits")["places"][0]["kind"], "condition variable");
    parts.extend(waiting);
    assert_eq!(parts, stacks("--top 0"));
}

#[test]
fn waits_need_switch_records_and_flags_that_fit() {
    let sample = Sample::build("main: syscall", "psb; pge main; pgd");
    sample.run("report --waits").fails(1, "--switch-events");
    sample.run("report --waits --on-cpu").fails(2, "cannot be used with");
    sample.run("report --waits --group-by file").fails(1, "--group-by");
}

const TURNS: &str = "main: call sem_post\n @next: call sem_wait\n @again: jmp main
    sem_post: syscall\n @posted: ret\n sem_wait: syscall\n @woken: ret";

#[test]
fn a_waker_that_is_no_traced_thread_is_named_as_what_it_is() {
    let wait = |waking: &str| {
        format!("pgd; out; wait 9000; {waking}; wait 900; thread 100; in; pge @woken; tip @next;")
    };
    let wakings = ["thread 7 7; wake 100", "thread 7 7; wake 100 8", "thread 0 0; wake 100 16", ""];
    let script = wakings.map(wait).concat();
    let sample = Sample::build(TURNS, &format!("cpu 0; in; psb; pge @next; {script} pgd"));
    let waits = report(&sample, "--waits");
    let fields = |row: &Value| {
        json!([row["party"], row["tid"], row["waits"], row["seen"], row["runnable_ns"]])
    };
    assert_eq!(
        Vec::from_iter(rows(&waits["wakers"]).map(fields)),
        [
            json!(["interrupt", null, 2, 2, 2000]),
            json!(["untraced", 7, 1, 1, 1000]),
            json!(["unknown", null, 1, 0, 0])
        ]
    );
}

/// The threads from 100 on take turns, each on a CPU of its own.
fn taking_turns(threads: u64, wakeups: u64, is_reported: bool) -> Sample {
    let turn = |turn: u64| {
        let (cpu, next) = (turn % threads, 100 + (turn + 1) % threads);
        let sync = if turn % 500 < threads { "psb;" } else { "" };
        let start = if turn < threads { "pge main" } else { "pge @woken; tip @again" };
        let wake = if is_reported { format!("wake {next}") } else { String::new() };
        format!(
            "thread {}; cpu {cpu}; in; {sync} {start}; pgd; {wake}; pge @posted; tip @next; pgd; out;",
            100 + cpu
        )
    };
    Sample::build(TURNS, &String::from_iter((0..wakeups + threads).map(turn)))
}

#[test]
fn of_two_equally_good_suspects_neither_is_named() {
    let post = |tid| {
        format!(
            "thread {tid}; cpu {tid}; at 5000; in; psb; pge main; pgd; pge @posted; tip @next; pgd;"
        )
    };
    let waker = |posts: &str| {
        let wait = format!(
            "cpu 0; in; psb; pge @next; pgd; out; {posts} thread 100; cpu 0; in; pge @woken"
        );
        report(&Sample::build(TURNS, &format!("{wait}; tip @next; pgd")), "--waits")["wakers"][0]
            .clone()
    };
    assert_eq!(waker(&post(101))["tid"], 101);
    assert_eq!(waker(&(post(101) + &post(102)))["party"], "unknown");
}

/// `WAKEUPS=1000000` with `--nocapture` prints the figures for a million.
#[test]
fn memory_goes_by_the_number_of_wakeups_and_the_timeline_by_its_budget() {
    let most = std::env::var("WAKEUPS").map_or(8000, |count| number(&count));
    for evidence in ["seen", "likely"] {
        let [few, many] = [most / 4, most].map(|count| taking_turns(2, count, evidence == "seen"));
        for command in ["report --waits --format json -o waits", "decode --max-slices 9000"] {
            let [less, more] = [(&few, most / 4), (&many, most)].map(|(sample, count)| {
                let (started, peak) = (std::time::Instant::now(), peak_kib(sample, command));
                println!("{count} {evidence}, {command}: {:?}, {peak} KiB", started.elapsed());
                peak
            });
            // Each takes 600 bytes of the recording, which is mapped.
            assert!(more < less + 5000 + most * 3 / 2, "{command}: {less} KiB, and then {more}");
        }
        assert_eq!(many.json("waits")[evidence], most);
        let timeline = Timeline::parse(&many.read("trace.fxt"));
        assert!(timeline.slices.len() + timeline.instants.len() <= 9000);
        assert_eq!(timeline.arrows.len(), 300);
    }
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn a_sampled_call_goes_on_through_its_waits_which_a_report_leaves_out() {
    let sample = Sample::empty();
    let busy = "for (volatile int i = 0; i < 2000000; i++);";
    let program = format!(
        "int usleep(int); int main() {{ for (int n = 0; n < 20; n++) {{ {busy} usleep(5000); }} }}"
    );
    sample.write("naps.c", program);
    sample.shell("gcc -O1 -o naps naps.c").succeeds();
    sample.run("record --sampling -F 5k --no-wakeups -- ./naps").succeeds();
    let timeline = sample.timeline("");
    let [main] = Vec::from_iter(timeline.named("main"))[..] else { panic!("main is in pieces") };
    let naps =
        timeline.named("[off-CPU: blocked]").filter(|wait| wait.end - wait.start > 4_000_000);
    // No sample need follow the last.
    assert!(naps.filter(|nap| main.start < nap.start && nap.end < main.end).count() >= 19);
    assert!(report(&sample, "--waits")["blocked_ns"].as_u64() > Some(90_000_000));
    assert!(!sample.run("report").succeeds().stdout.contains("off-CPU"));
}

#[test]
fn an_inlined_function_of_the_library_is_not_where_a_thread_waited() {
    let waits = report(&Sample::unpack("waits"), "--waits --inlines");
    assert_eq!(row(&waits["places"], "function", "take_job")["waits"], 5);
}

#[test]
fn time_on_the_cpu_has_none_of_the_idle_threads_absences() {
    let script =
        "cpu 0; thread 0 0; in; psb; pge top; pgd; out preempted; thread 100; in; wait 9000
        out; thread 0 0; in; pge top; pgd";
    let sample = Sample::build_with_kernel("main: ret", "top: sysretq", script);
    let has_absences = |flags: &str| {
        let report = report(&sample, flags);
        rows(&report["functions"]).any(|it| it["name"].as_str().unwrap().starts_with("[off-CPU"))
    };
    assert_eq!([has_absences(""), has_absences("--on-cpu")], [true, false]);
}
