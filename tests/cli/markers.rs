//! Marked requests, from hand-made traces of PTWRITE values.

use serde_json::{Value, json};

use crate::support::*;

const KINDS: [&str; 5] = ["begin", "end", "instant", "suspend", "resume"];
/// The names lie at the start of the code.
const PROGRAM: &str = "names: .ascii \"orderpaid\"\n main: ptwrite rax; ptwrite rax; jz main";
const ORDER: u64 = 5 << 47 | 0x40_1000;
const PAID: u64 = 4 << 47 | 0x40_1005;

fn header(kind: &str, name: u64) -> u64 {
    0x5a << 57 | (KINDS.iter().position(|it| *it == kind).unwrap() as u64) << 54 | name
}

/// Takes a script that also has statements such as `begin 7 3000`: a marker, its id and its time.
fn marked(script: &str) -> Sample {
    traced(&format!("setup branch=0; fork 101 100; fork 200 200; psb; {script}"))
}

/// The same, with branches.
fn traced(script: &str) -> Sample {
    let expand = |statement: &str| match Vec::from_iter(statement.split_whitespace())[..] {
        [kind, id, time] if KINDS.contains(&kind) => {
            let header = header(kind, if kind == "instant" { PAID } else { ORDER });
            format!("ptw {header}; at {time}; ptw {id}")
        }
        _ => statement.to_owned(),
    };
    let statements = Vec::from_iter(script.split([';', '\n']).map(expand));
    Sample::build(PROGRAM, &statements.join("; "))
}

/// Each request's id, duration, waiting time and whether it is whole.
fn requests(sample: &Sample) -> Value {
    sample.run("report --requests --format json -o list.json").succeeds();
    let row = |it: &Value| json!([it["id"], it["duration_ns"], it["waiting_ns"], it["whole"]]);
    sample.json("list.json")["requests"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn requests_overlap_and_an_id_is_used_again() {
    let sample =
        marked("begin 1 1000; begin 2 2000; end 1 4000; begin 1 5000; end 1 6000; end 2 9000");
    assert_eq!(
        requests(&sample),
        json!([[1, 3000, 0, true], [2, 7000, 0, true], [1, 1000, 0, true]])
    );
}

#[test]
fn a_request_crosses_threads_but_not_processes() {
    let first = "begin 7 2000; suspend 7 3000";
    let sample =
        marked(&format!("{first}; thread 101; psb; resume 7 5000; instant 7 6000; end 7 8000"));
    assert_eq!(requests(&sample), json!([[7, 6000, 2000, true]]));
    let spans = sample.timeline("").spans;
    let spans = Vec::from_iter(spans.iter().map(|it| (it.depth, it.end - it.start)));
    assert_eq!(spans, [(0, 6000), (1, 1000), (1, 2000), (1, 3000), (2, 0)]);

    let apart = marked(&format!("{first}; thread 200 200; psb; end 7 8000"));
    assert_eq!(requests(&apart), json!([[7, 1000, 0, false], [7, 0, 0, false]]));
    apart.run("explain perf.data order").fails(1, "no request order was seen from its beginning");
}

#[test]
fn a_request_that_lacks_an_end_or_holds_a_gap_is_not_whole() {
    let sample = traced(
        "psb; pge main; begin 1 1000; tnt 1; begin 1 3000; tnt 1; end 1 4000; tnt 1; begin 2 5000
        tnt 1; ovf; fup main; end 2 9000; tnt 1",
    );
    assert_eq!(
        requests(&sample),
        json!([[1, 0, 0, false], [1, 1000, 0, true], [2, 4000, 0, false]])
    );
    assert_eq!(requests(&marked("begin 2 5000; ovf; end 2 9000")), json!([[2, 4000, 0, false]]));
}

#[test]
fn a_marker_whose_name_is_in_no_file_is_warned_of() {
    let on_heap = header("begin", 5 << 47 | 0x7000_0000);
    let sample = marked(&format!("ptw {on_heap}; ptw 1; begin 2 1000; end 2 3000"));
    sample.run("report --requests").succeeds().says("left out 1 marker whose");
}

#[test]
fn other_values_are_passed_over_and_an_id_is_any_number() {
    let id = header("end", 0x1234);
    let sample = marked(&format!("ptw 5; begin {id} 1000; ptw 6; end {id} 3000"));
    assert_eq!(requests(&sample), json!([[id, 2000, 0, true]]));
    sample.run("explain perf.data ordr").fails(1, "marked requests: order");
    marked("ptw 5").run("report --requests").fails(1, "no tasks or marked requests");
}
