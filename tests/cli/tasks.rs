//! The tokio tasks of the sample `tasks`.

use serde_json::Value;

use crate::support::*;

const TASK: &str = "tasks::handle_request::{{closure}}";

fn json(sample: &Sample, command: &str) -> Value {
    serde_json::from_str(&sample.run(command).succeeds().stdout).unwrap()
}

#[test]
fn a_task_is_one_call_and_its_await_is_named() {
    let sample = Sample::unpack("tasks");
    let explained = json(&sample, "explain handle_request --top 200 --json --strict");
    assert_eq!((&explained["calls"], &explained["cut_calls"]), (&200.into(), &0.into()));
    let tasks = explained["slowest"].as_array().unwrap();
    let source = include_str!("../../samples/workloads/tasks/tasks.rs");
    let line = source.lines().position(|line| line.ends_with("the slow await")).unwrap() + 1;
    let cause = &tasks[0]["cause"];
    assert_eq!((&cause["kind"], &cause["line"]), (&"await".into(), &line.into()));
    assert_eq!(cause["function"], "tasks::query_db::{{closure}}");
    assert_eq!(tasks[0]["number"], 123 + 1);
    assert!((20_000_000..25_000_000).contains(&tasks[0]["waiting_ns"].as_u64().unwrap()));
    assert_eq!(tasks.iter().filter(|task| task["cause"]["function"] == "render").count(), 1);
    for task in tasks {
        let parts = task["time_ns"].as_object().unwrap().values();
        assert_eq!(task["duration_ns"], parts.map(|time| time.as_u64().unwrap()).sum::<u64>());
    }
    let in_pieces = "explain handle_request --top 200 --json --chunk-size 1K --threads 3";
    assert_eq!(json(&sample, in_pieces), explained);
}

#[test]
fn a_report_counts_tasks_and_a_selection_keeps_them_whole() {
    let sample = Sample::unpack("tasks");
    let report = json(&sample, "report --format json --top 0");
    let row =
        report["functions"].as_array().unwrap().iter().find(|row| row["name"] == TASK).unwrap();
    assert_eq!((&row["self"]["calls"], &row["durations"]["count"]), (&200.into(), &200.into()));
    assert_eq!(report["requests"][0]["durations"]["count"], 200);

    let list = "report --requests --sort max --top 1 --format json";
    let slowest = json(&sample, list)["requests"][0].clone();
    assert_eq!(slowest["duration_ns"], row["durations"]["max_ns"]);
    let tid = &slowest["pieces"][0]["tid"];
    assert_eq!(json(&sample, &format!("{list} --tid {tid}"))["requests"][0], slowest);
    let explained = json(&sample, &format!("explain handle_request --json --tid {tid}"));
    assert_eq!(explained["slowest"][0]["pieces"], slowest["pieces"]);
}

#[test]
fn a_window_cuts_the_tasks_that_reach_beyond_it() {
    let sample = Sample::unpack("tasks");
    let slowest = json(&sample, "report --requests --sort max --top 1 --format json");
    let (slowest, id) = (&slowest["requests"][0], &slowest["requests"][0]["id"]);
    let middle = slowest["start_ns"].as_f64().unwrap() / 1e9 + 0.015;
    for window in [format!("0,{middle:.6}"), format!("{middle:.6},100")] {
        let list =
            json(&sample, &format!("report --requests --top 0 --format json --time {window}"));
        let last = list["requests"].as_array().unwrap().iter().rfind(|task| &task["id"] == id);
        assert_eq!(last.unwrap()["whole"], false, "{window}");
    }
}

#[test]
fn each_task_has_a_track_that_its_polls_and_waits_fill() {
    let sample = Sample::unpack("tasks");
    let spans = sample.timeline("").spans;
    let tasks = Vec::from_iter(spans.chunk_by(|_, next| next.depth > 0));
    assert_eq!(tasks.len(), 200);
    for (task, parts) in tasks.iter().filter_map(|spans| spans.split_first()) {
        assert_eq!(task.name, TASK);
        assert_eq!(task.end - task.start, parts.iter().map(|it| it.end - it.start).sum::<u64>());
    }
    sample.run("decode --max-slices 1000").succeeds().says("of the shortest tasks and requests");
    let thinned = Timeline::parse(&sample.read("trace.fxt"));
    assert!(thinned.slices.len() + thinned.spans.len() <= 1000);
    assert!(thinned.spans.iter().any(|span| span.end - span.start > 20_000_000));

    sample.run("explain handle_request --top 1 -o slow.fxt").succeeds();
    let excerpt = Timeline::parse(&sample.read("slow.fxt"));
    assert!(excerpt.spans.iter().any(|span| span.name.contains("query_db")));
}

#[test]
fn the_polls_of_another_async_function_are_called_polls() {
    let text = Sample::unpack("tasks").run("explain serve_queries").succeeds().stdout;
    assert!(text.contains("each call is one poll"), "{text}");
}

#[test]
fn rules_and_diffs_take_an_async_functions_own_name() {
    let sample = Sample::unpack("tasks");
    sample.run("report --forbid handle_request:render").fails(3, "render ran under handle_request");
    sample.run("report --format json -o saved.json").succeeds();
    for sides in ["perf.data perf.data", "saved.json saved.json"] {
        let run = sample.run(&format!("diff {sides} --function handle_request")).succeeds();
        assert!(run.stdout.contains("handle_request::{{closure}}"), "{}", run.stdout);
    }
}
