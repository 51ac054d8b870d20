//! `report` and `diff`.

use serde_json::Value;

use crate::support::*;

const CODE: &str =
    "main: call work; jz main; syscall\n work: call leaf; call leaf; ret\n leaf: nop; ret";

pub fn rounds(count: usize) -> Sample {
    Sample::build(CODE, &format!("psb; pge main; {} tnt 1110; pgd", "tnt 1111;".repeat(count - 1)))
}

fn report(sample: &Sample) -> Value {
    sample.run("report --format json -o report.json").succeeds();
    sample.json("report.json")
}

fn row<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["functions"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap()
}

#[test]
fn calls_and_instructions_are_exact_in_every_format() {
    let sample = rounds(10);
    let json = report(&sample);
    assert_eq!(
        [&row(&json, "work")["self"]["calls"], &row(&json, "leaf")["self"]["calls"]],
        [10, 20]
    );
    let folded = sample.run("report --format folded --weight instructions").succeeds().stdout;
    assert_eq!(folded, "main 21\nmain;work 30\nmain;work;leaf 40\n");
    let callers = sample.run("report --format tree --callers --weight calls").succeeds().stdout;
    assert!(callers.find("leaf").unwrap() < callers.find("work").unwrap(), "{callers}");
    sample.run("report --format pprof -o calls.pb.gz").succeeds();
    let pprof = sample
        .shell("HOME=$PWD go tool pprof -top -sample_index=calls calls.pb.gz")
        .succeeds()
        .stdout;
    assert!(
        pprof.lines().any(|line| line.trim().starts_with("20 ") && line.ends_with("leaf")),
        "{pprof}"
    );
}

#[test]
fn times_and_percentiles_are_those_of_the_timeline() {
    for name in ["exceptions", "stalls"] {
        let sample = Sample::unpack(name);
        let (json, slices) = (report(&sample), sample.slices().0);
        let rows = json["functions"].as_array().unwrap();
        let traced: u64 = slices
            .iter()
            .filter(|slice| slice.depth == 0)
            .map(|slice| slice.end - slice.start)
            .sum();
        assert_eq!(
            rows.iter().map(|row| row["self"]["time_ns"].as_u64().unwrap()).sum::<u64>(),
            traced
        );
        let mut checked = 0;
        for row in rows.iter().filter(|row| row["self"]["calls"].as_u64() >= Some(100)) {
            let (mut total, mut ends, mut longest) = (0, std::collections::HashMap::new(), 0);
            for slice in slices.iter().filter(|slice| row["name"] == *slice.name) {
                let until = ends.entry(slice.tid).or_insert(0);
                total += slice.end.saturating_sub(slice.start.max(*until));
                (*until, longest) = (slice.end.max(*until), longest.max(slice.end - slice.start));
            }
            assert_eq!(
                [&row["total"]["time_ns"], &row["durations"]["max_ns"]],
                [total, longest],
                "{row}"
            );
            checked += 1;
        }
        assert!(checked >= 3);
    }
}

#[test]
fn a_report_does_not_depend_on_how_the_work_is_split() {
    let sample = Sample::unpack("fibers");
    let json = |flags| {
        sample.run(&format!("report --format json --group-by thread {flags}")).succeeds().stdout
    };
    assert!(json("--threads 1") == json("--chunk-size 1"));
}

#[test]
fn forbid_fails_only_when_the_one_runs_under_the_other() {
    let sample = rounds(2);
    sample.run("report --forbid work:leaf").fails(3, "work > leaf");
    sample.run("report --forbid leaf:work").succeeds();
    sample.run("report --forbid wrok:leaf").fails(1, "work");
}

#[test]
fn diff_takes_recordings_and_reports_and_has_a_threshold() {
    let (before, after) = (rounds(10), rounds(11));
    report(&before);
    let diff = |old: &str, flags: &str| {
        after.run(&format!("diff {} perf.data {flags}", before.path(old).display()))
    };
    diff("report.json", "--metric calls --fail-above 5%").fails(3, "--fail-above");
    diff("perf.data", "--metric instructions --fail-above 5%").fails(3, "--fail-above");
    assert!(
        diff("report.json", "--metric calls --fail-above 11%").succeeds().stdout.contains("leaf")
    );
    before
        .write("later.json", before.text("report.json").replace("\"version\":1", "\"version\":99"));
    diff("later.json", "--metric calls").fails(1, "99");
}

/// The file is never regenerated: it stands for those that users have stored.
#[test]
fn a_report_of_version_1_still_opens() {
    let sample = rounds(10);
    sample.write("old.json", include_str!("report-v1.json"));
    sample.run("diff old.json perf.data --metric calls --fail-above 0%").succeeds();
    sample.run("diff perf.data old.json --metric instructions --fail-above 0%").succeeds();
}

pub const HOSTILE_NAME: &str = "</script><img src=x onerror=document.title=1>;\u{1b}[31m";

pub fn with_hostile_name() -> Sample {
    let sample = rounds(3);
    sample.shell(&format!("objcopy --redefine-sym 'leaf={HOSTILE_NAME}' program")).succeeds();
    sample
}

#[test]
fn a_hostile_name_stays_text() {
    let sample = with_hostile_name();
    for command in [
        "report",
        "report --format tree",
        "report --format folded",
        "explain work",
        "dump --calls",
        "diff perf.data perf.data",
    ] {
        let run = sample.run(command).succeeds();
        assert!(!(run.stdout + &run.stderr).contains('\u{1b}'), "{command}");
    }
    let refusal = sample.run("explain work\u{1b}").fails(1, "no function named").stderr;
    assert!(!refusal.contains('\u{1b}'));
    let folded = sample.run("report --format folded").succeeds().stdout;
    assert_eq!(
        folded.lines().find(|line| line.contains("script")).unwrap().matches(';').count(),
        2
    );
    assert_eq!(row(&report(&sample), HOSTILE_NAME)["self"]["calls"], 6);
}
