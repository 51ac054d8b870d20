//! What `diff` says has changed.

use serde_json::{Value, json};

use crate::support::*;

/// `main` calls `process` 40 times, and once a library's function, which calls another.
fn build(process: &str, outcomes: &str) -> Sample {
    let code = format!(
        "main: call __format; @again: call process; jz @again; syscall\n process: {process}; ret\n\
         __format: call __digits; ret\n __digits: .fill 30, 1, 0x90; ret"
    );
    let round = format!("tnt {outcomes}1;");
    let sample = Sample::build(
        &code,
        &format!("psb; pge main; tnt 11; {} tnt {outcomes}0; pgd", round.repeat(39)),
    );
    sample.run("report --format json -o report.json").succeeds();
    sample
}

fn diff(before: &Sample, after: &Sample, files: [&str; 2], flags: &str) -> Run {
    let paths =
        [before.path(files[0]), after.path(files[1])].map(|path| path.display().to_string());
    after.run(format!("diff {} --metric instructions {flags}", paths.join(" ")).trim_end())
}

fn changes(before: &Sample, after: &Sample, files: [&str; 2]) -> Vec<Value> {
    let json: Value =
        serde_json::from_str(&diff(before, after, files, "--json").succeeds().stdout).unwrap();
    json["changes"].as_array().unwrap().clone()
}

const RECORDINGS: [&str; 2] = ["perf.data"; 2];

#[test]
fn a_new_call_is_named_with_its_line_and_the_librarys_insides_are_not() {
    let (before, after) = (build("nop", "1"), build("nop\n call __format", "111"));
    let line =
        after.text("program.s").lines().position(|line| line == "call __format; ret").unwrap() + 1;
    let text = diff(&before, &after, RECORDINGS, "").succeeds().stdout;
    let sentence = format!(
        "`process` now calls `__format` at {}:{line}, 40 times;",
        after.path("program.s").display()
    );
    assert!(text.contains(&sentence) && !text.contains("__digits"), "{text}");
    assert!(text.contains(" 41x ") && !text.contains("+4000"), "{text}");
    assert!(diff(&before, &after, RECORDINGS, "--top 0").succeeds().stdout.contains("__digits"));

    let first = |before, after, files| {
        let change = changes(before, after, files).remove(0);
        json!(["kind", "function", "callee", "line", "guessed"].map(|field| &change[field]))
    };
    assert_eq!(
        first(&after, &before, RECORDINGS),
        json!(["removed_call", "process", "__format", line, false])
    );
    // A report cannot say who made the one call before.
    assert_eq!(
        first(&before, &after, ["report.json", "perf.data"]),
        json!(["more_calls", "process", "__format", line, false])
    );
    assert_eq!(
        first(&before, &after, ["report.json"; 2]),
        json!(["more_calls", "process", "__format", null, true])
    );
}

#[test]
fn a_change_in_own_code_is_named_and_no_change_is_not() {
    let (before, after) = (build("nop", "1"), build(".fill 20, 1, 0x90", "1"));
    let [change] = &changes(&before, &after, RECORDINGS)[..] else { panic!() };
    assert_eq!([&change["kind"], &change["function"]], ["own_code", "process"]);
    assert_eq!(change["cost"], json!({"before": 40 * 2, "after": 40 * 21}));
    assert!(changes(&after, &after, RECORDINGS).is_empty());
}

#[test]
fn markdown_keeps_names_as_text_and_repeats_the_verdict() {
    let [before, after] = [build("nop", "1"), build("nop; nop", "1")].map(|sample| {
        sample.shell("objcopy --redefine-sym 'process=a`|<b>' program").succeeds();
        sample
    });
    let text = diff(&before, &after, RECORDINGS, "--markdown --fail-above 1%")
        .fails(3, "--fail-above")
        .stdout;
    assert!(
        text.contains("| 80 | 120 | +50.0% | 80 | 120 | +50.0% | `` a`\\|<b> `` |\n"),
        "{text}"
    );
    assert!(
        text.contains("- `` a`|<b> `` costs more") && text.contains("> - `--fail-above: the whole"),
        "{text}"
    );
}
