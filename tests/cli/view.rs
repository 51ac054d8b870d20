//! The server of `view`. `view_page.rs` has its page.

use std::net::Shutdown;

use serde_json::{Value, json};

use crate::reports::{HOSTILE_NAME, rounds, with_hostile_name};
use crate::support::*;

/// The page gets times as text.
pub fn time(text: &Value) -> u64 {
    number(text.as_str().unwrap())
}

/// The recording's time, cut into equal parts.
fn parts(viewer: &Viewer, count: u64) -> Vec<(u64, u64)> {
    let overview = viewer.json("overview");
    let (start, end) = (time(&overview["start"]), time(&overview["end"]));
    let edge = |index| start + (end - start) * index / count;
    (0..count).map(|index| (edge(index), edge(index + 1))).collect()
}

fn summary(reply: &Reply) -> Value {
    serde_json::from_str(reply.header("Timeline-Summary")).unwrap()
}

/// `serve` is called three times, and the second call fires a trigger.
pub fn with_trigger() -> Sample {
    Sample::build(
        "main: call serve; jz main; syscall\n serve: jz done; call detour; done: ret\n detour: ret",
        "psb; pge main; tnt 1; tnt 1; tnt 1; tnt 0; wait 50000; tnt 1; tnt 1; fired serve 50300
         tnt 1; wait 200000; tnt 1; tnt 1; tnt 0; pgd",
    )
}

#[test]
fn a_window_is_what_decode_gives_for_its_times() {
    for (name, flags) in [
        ("lock", ""),
        ("lock", " --tid 111"),
        ("fibers", " --chunk-size 1"),
        ("exceptions", " --max-slices 2000"),
        ("lines", " --inlines --source --counts"),
    ] {
        let sample = Sample::unpack(name);
        let viewer = Viewer::start(&sample, &format!("view perf.data{flags}"));
        for (from, to) in parts(&viewer, 3).into_iter().rev() {
            let decoded = sample.timeline(&format!("--time {from}ns,{to}ns{flags}"));
            let served = viewer.get(&format!("window?from={from}&to={to}")).succeeds().body;
            assert!(!decoded.slices.is_empty(), "{name}{flags}");
            assert!(served == sample.read("trace.fxt"), "{name}{flags}: {from} to {to}");
        }
    }
}

#[test]
fn a_window_of_one_nanosecond_has_its_callers() {
    let sample = Sample::unpack("lock");
    let viewer = Viewer::start(&sample, "view");
    let call = &viewer.json("calls?function=compact_book")["slowest"][0]["call"];
    let middle = time(&call["start"]).midpoint(time(&call["end"]));
    let timeline = viewer.timeline(&format!("window?from={middle}&to={}", middle + 1));
    let names = timeline.names().join(";");
    assert!(names.contains("keep_house") && names.contains("housekeeping;compact_book"), "{names}");
}

#[test]
fn a_window_over_its_budget_says_what_it_left_out() {
    let sample = Sample::unpack("signals");
    let viewer = Viewer::start(&sample, "view");
    let window = format!("window?from=0&to={}", u64::MAX);
    let whole = viewer.get(&window).succeeds();
    assert_eq!(summary(&whole)["thinning"], Value::Null);
    let thinned = viewer.get(&format!("{window}&slices=500")).succeeds();
    assert!(Timeline::parse(&thinned.body).slices.len() <= 500);
    let dropped = summary(&thinned)["thinning"]["dropped_slices"].as_u64().unwrap();
    assert!(dropped as usize >= Timeline::parse(&whole.body).slices.len() - 500);
}

#[test]
fn the_overview_has_each_thread_with_all_of_its_slices() {
    let sample = Sample::unpack("lock");
    let (overview, (slices, _)) =
        (Viewer::start(&sample, "view").json("overview"), sample.slices());
    let threads = overview["threads"].as_array().unwrap();
    let names = ["lock", "worker-0", "worker-1", "janitor", "stats"];
    assert_eq!(threads.len(), names.len());
    for (thread, name) in threads.iter().zip(names) {
        assert_eq!(thread["label"], format!("{name} {}", thread["tid"]));
    }
    for thread in threads {
        let bins = thread["bins"].as_array().unwrap();
        let counted: u64 = bins.iter().map(|bin| bin[1].as_u64().unwrap()).sum();
        assert_eq!(counted as usize, slices.iter().filter(|it| thread["tid"] == it.tid).count());
        assert!(bins.iter().any(|bin| bin[2] == "off_cpu"));
    }
    assert_eq!((&overview["is_whole"], &overview["snapshots"]), (&json!(true), &json!([])));
}

#[test]
fn the_overview_marks_gaps_snapshots_and_triggers() {
    let overview = |sample: &Sample| Viewer::start(sample, "view").json("overview");
    let spin = |script| Sample::build("main: jz main; ret", script);
    let sample = spin("psb; pge main; tnt 11; at 5000; ovf; at 6000; fup main; tnt 0; pgd");
    let lossy = overview(&sample);
    let bins = lossy["threads"][0]["bins"].as_array().unwrap();
    let gaps = Vec::from_iter(bins.iter().filter(|bin| bin[3] == true));
    let width = lossy["bin_ns"].as_u64().unwrap();
    let marked = time(&lossy["first_bin"]) + gaps[0][0].as_u64().unwrap() * width;
    let gap = sample.timeline("").named("[overflow]").next().unwrap().start;
    assert!(gaps.len() == 1 && (marked..marked + width).contains(&gap), "{lossy}");
    assert_eq!(lossy["is_whole"], false);
    sample.run("view perf.data --strict --no-browser").fails(3, "not whole");

    let twice =
        spin("psb; pge main; tnt 11; snapshot; forget; wait 9000; psb main; tnt 11; snapshot");
    assert_eq!(overview(&twice)["snapshots"].as_array().unwrap().len(), 2);

    let trigger = &overview(&with_trigger())["triggers"][0];
    assert_eq!(trigger["name"], "serve");
    assert_eq!(time(&trigger["end"]) - time(&trigger["start"]), 50300);
}

#[test]
fn the_second_overview_comes_from_the_cache() {
    let sample = Sample::unpack("exceptions");
    let overview =
        |flags| Viewer::start(&sample, &format!("view --chunk-size 1{flags}")).json("overview");
    let written = || {
        let files = sample.cached_indexes().into_iter();
        Vec::from_iter(files.map(|file| file.metadata().unwrap().modified().unwrap()))
    };
    let (first, files) = (overview(""), written());
    assert_eq!((overview(""), written(), files.len()), (first.clone(), files, 2));
    let middle = time(&first["start"]).midpoint(time(&first["end"]));
    assert_eq!(time(&overview(&format!(" --time {middle}ns,"))["start"]), middle);
}

#[test]
fn the_cache_keeps_no_warning_that_only_explain_has() {
    let sample = Sample::unpack("demo");
    let is_whole = |command| Viewer::start(&sample, command).json("overview")["is_whole"].take();
    assert_eq!(is_whole("explain build_report --open"), false, "it has no lines to name");
    assert_eq!(is_whole("view"), true);
}

#[test]
fn a_functions_calls_are_found_plotted_and_explained() {
    let sample = Sample::unpack("lock");
    let viewer = Viewer::start(&sample, "view");
    let found = viewer.json("functions?search=REQUEST+handle");
    assert_eq!(
        found["functions"],
        json!([{ "name": "handle_request", "short_name": "handle_request", "calls": 300 }])
    );

    let calls = viewer.json("calls?function=handle_request");
    let dots = calls["dots"].as_array().unwrap().iter();
    assert_eq!(dots.map(|dot| dot["calls"].as_u64().unwrap()).sum::<u64>(), 300);
    let (slices, _) = sample.slices();
    let requests = slices.iter().filter(|slice| &*slice.name == "handle_request");
    let slowest = requests.max_by_key(|slice| slice.end - slice.start).unwrap();
    let (tid, start, end) = (slowest.tid, slowest.start, slowest.end);
    let call = json!({ "tid": tid, "start": start.to_string(), "end": end.to_string() });
    assert_eq!([&calls["slowest"][0]["call"], &calls["dots"][0]["call"]], [&call; 2]);
    let path = format!("explanation?function=handle_request&tid={tid}&start={start}&end={end}");
    let cause = viewer.json(&path)[1].to_string();
    assert!(cause.contains("blocked on a mutex in update_book") && cause.contains("janitor"));

    let opening = Viewer::start(&sample, "explain handle_request --open").json("overview");
    assert_eq!(opening["opening"], json!({ "function": "handle_request", "call": call }));
    sample.run("explain handle_request --port 1").fails(1, "need --open");
}

#[test]
fn bad_parameters_are_refused_with_the_reason() {
    let sample = with_hostile_name();
    let viewer = Viewer::start(&sample, "view");
    for (path, status, reason) in [
        ("window", 400, "from must be a whole number of nanoseconds"),
        ("window?from=1.5&to=2", 400, "from must be"),
        ("window?from=0&to=99999999999999999999", 400, "to must be"),
        ("window?from=9&to=9", 400, "must end after it starts"),
        ("window?from=1&to=2", 400, "has no trace"),
        ("window?from=1&from=2", 400, "given twice"),
        ("window?start=1", 400, "there are from, to, slices"),
        ("window?from=0&to=2000000&slices=5000001", 400, "from 1 to 5,000,000"),
        ("calls", 400, "function=NAME"),
        ("calls?function=%ff", 400, "UTF-8"),
        ("calls?function=wokr", 422, "no function named"),
        ("calls?fired", 404, "no call or span fired"),
        ("explanation?function=work&tid=1&start=1&end=2", 404, "on that thread"),
    ] {
        viewer.get(path).fails(status, reason);
    }
    assert_eq!(viewer.json("functions?search=img")["functions"][0]["name"], HOSTILE_NAME);
    sample.run("view --tid 7 --no-browser").fails(1, "7");
    sample.run("view --ui-dir .").fails(1, "index.html");
}

#[test]
fn only_its_own_page_with_the_secret_is_answered() {
    let sample = rounds(3);
    sample.shell("mkdir ui; touch ui/index.html").succeeds();
    let viewer = Viewer::start(&sample, "view --ui-dir ui");
    let send = |head: &str| Reply::read(viewer.send(head));
    let host = viewer.host();
    let own = format!("GET /$/overview HTTP/1.1\r\nHost: {host}");
    send(&format!("{own}\r\nOrigin: http://{host}")).succeeds();
    for origin in ["https://example.org", "http://127.0.0.1:1", "null"] {
        send(&format!("{own}\r\nOrigin: {origin}")).fails(403, "its own page");
    }
    send(&own.replace(host, "example.org")).fails(403, "127.0.0.1");
    send("GET /$/overview HTTP/1.0").fails(403, "127.0.0.1");
    send(&own.replace('$', &"0".repeat(32))).fails(404, "whole address");
    send(&own.replace("/$", "")).fails(404, "whole address");
    send(&own.replace("GET", "PUT")).fails(405, "only GET");
    viewer.get("ui/../perf.data").fails(404, "no such page");
    let log = sample.text("log");
    assert!(log.contains("ssh -N -L") && log.contains("-p 2222") && log.contains("192.0.2.9"));
}

#[test]
fn requests_are_bounded_and_an_abandoned_one_is_dropped() {
    let sample = Sample::unpack("demo");
    let viewer = Viewer::start(&sample, "view");
    let (from, to) = parts(&viewer, 4)[1];
    let window = format!("window?from={from}&to={to}");

    // A client that only stops sending looks gone to the server, and still sees what came of it.
    let abandoned = viewer.while_stopped(|| {
        let connection = viewer.ask("trace");
        connection.shutdown(Shutdown::Write).unwrap();
        connection
    });
    Reply::read(abandoned).fails(422, "abandoned");

    // Nobody reads these, and each is more than a socket holds.
    let unread = Vec::from_iter((0..8).map(|_| viewer.ask("trace")));
    unread.iter().for_each(|connection| _ = connection.peek(&mut [0]).unwrap());
    viewer.get(&window).fails(503, "too many requests");
    unread.into_iter().for_each(|connection| _ = Reply::read(connection));
    viewer.get(&window).succeeds();
}

#[test]
fn a_timeline_is_served_as_it_is() {
    let sample = rounds(3);
    sample.shell("ptrace-rs decode; ptrace-rs decode -o t.zst").succeeds();
    for file in ["trace.fxt", "t.zst", "perf.data"] {
        let viewer = Viewer::start(&sample, &format!("view {file}"));
        assert_eq!(viewer.get("trace").succeeds().body, sample.read("trace.fxt"));
    }
    let viewer = Viewer::start(&sample, "decode --open -o opened.fxt");
    assert_eq!(viewer.get("trace").succeeds().body, sample.read("trace.fxt"));
    sample.run("decode --port 8000").fails(1, "need --open");
    Viewer::start(&sample, "view t.zst").get("window?from=1&to=2").fails(404, "is a timeline");
    sample.run("view trace.fxt --inlines").fails(1, "need its recording");
}
