//! `annotate`, mostly on a workload whose counts follow from its source.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::*;

pub const WORKLOADS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/samples/workloads");

/// The number of the line in a source of the `lines` sample that has this comment.
pub fn line_of(file: &str, comment: &str) -> u64 {
    let source = std::fs::read_to_string(format!("{WORKLOADS}/lines/{file}")).unwrap();
    let has_it = |line: &str| {
        line.ends_with(&format!("/* {comment} */")) || line.ends_with(&format!("// {comment}"))
    };
    source.lines().position(has_it).unwrap() as u64 + 1
}

#[track_caller]
fn annotate(sample: &Sample, arguments: &str) -> Value {
    serde_json::from_str(&sample.run(&format!("annotate --json {arguments}")).succeeds().stdout)
        .unwrap()
}

#[track_caller]
fn row(annotation: &Value, comment: &str) -> Value {
    let rows = annotation["functions"][0]["lines"].as_array().unwrap();
    let file = rows[0]["file"].as_str().unwrap().rsplit('/').next().unwrap();
    let is_it =
        |row: &&Value| row["line"] == line_of(file, comment) && row["file"] == rows[0]["file"];
    rows.iter().find(is_it).unwrap().clone()
}

#[test]
fn lines_have_their_counts_loops_branches_and_targets() {
    let sample = Sample::unpack("lines");
    let look_up = annotate(&sample, "look_up");
    assert_eq!(look_up["functions"][0]["count"], 1000);
    assert_eq!(row(&look_up, "never")["count"], 0);
    assert_eq!(row(&look_up, "probe")["loops"], json!([{"entries": 1, "rounds": 20_000}]));
    let rounds = 999 * 32 + 8000;
    assert_eq!(row(&look_up, "checksum")["loops"], json!([{"entries": 1000, "rounds": rounds}]));
    let inlined = row(&look_up, "inlined");
    assert_eq!(
        [&inlined["count"], &inlined["inlined"], &inlined["depth"]],
        [&json!(rounds), &json!("mix"), &json!(1)]
    );

    let branch = &row(&annotate(&sample, "process"), "first difference")["branches"][0];
    assert!(branch["count"] == 1001 && [1, 1000].iter().any(|&taken| branch["taken"] == taken));
    let calls = &row(&annotate(&sample, "dispatch"), "indirect")["calls"];
    let callee =
        |name, count| json!({"function": name, "indirect": true, "tail": false, "count": count});
    assert_eq!(*calls, json!([callee("twice", 750), callee("negate", 250)]));
    // Unoptimised, so its test runs once more than its body; and the 48th round breaks out.
    assert_eq!(
        row(&annotate(&sample, "exercise"), "fifty rounds")["loops"],
        json!([{"entries": 1, "rounds": 48}])
    );
    assert_eq!(row(&annotate(&sample, "digest"), "fold")["count"], 1000);
}

#[test]
fn times_add_up_to_the_reports_and_waits_stay_apart() {
    let sample = Sample::unpack("lines");
    sample.run("report --format json -o report.json").succeeds();
    let report = sample.json("report.json");
    for name in ["process", "descend", "fibonacci", "rest", "main"] {
        let expected =
            report["functions"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
        let whole = &annotate(&sample, name)["functions"][0];
        let parts = ["self_ns", "callee_ns", "kernel_ns", "off_cpu_ns", "untraced_ns"]
            .map(|part| whole[part].as_u64().unwrap());
        for (ours, cost) in [(parts[0], "self"), (parts.iter().sum(), "total")] {
            let theirs = expected[cost]["time_ns"].as_u64().unwrap();
            assert!(
                ours.abs_diff(theirs) <= 1 + theirs / 1000,
                "{name} {cost}: {ours}, not {theirs}"
            );
        }
    }
    for (function, line) in [("doze", "sleep"), ("rest", "waits")] {
        let row = row(&annotate(&sample, function), line);
        let time = |part: &str| row[part].as_u64().unwrap();
        assert!(time("off_cpu_ns") >= 2_000_000 && time("kernel_ns") > 0, "{row}");
        assert!(time("self_ns") + time("callee_ns") + time("kernel_ns") < 100_000, "{row}");
    }
}

#[test]
fn a_window_inside_one_call_has_just_its_own_time() {
    let sample = Sample::unpack("lines");
    let slowest = sample.run("explain process --json").succeeds().stdout;
    let start = serde_json::from_str::<Value>(&slowest).unwrap()["slowest"][0]["start_ns"]
        .as_u64()
        .unwrap();
    let annotation =
        annotate(&sample, &format!("process --time {}ns,{}ns", start + 5000, start + 15_000));
    // The last timestamp in the window comes a few rounds before its end.
    let time = row(&annotation, "spin")["self_ns"].as_u64().unwrap();
    assert!((9900..=10_000).contains(&time), "{time}");
}

#[test]
fn the_time_between_timestamps_is_shared_by_instructions() {
    let code = "main: call f; ud2\n f: nop; jmp @on\n @on: nop; nop; nop; nop; nop; ret";
    let sample = Sample::build(code, "psb; pge main; wait 700; pgd");
    let annotation = annotate(&sample, "f --asm");
    let rows = annotation["functions"][0]["instructions"].as_array().unwrap();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["self_ns"])), [100; 8]);
}

#[test]
fn slow_calls_stand_beside_the_usual_ones() {
    let sample = Sample::unpack("lines");
    let annotation = annotate(&sample, "look_up --slower-than 10us");
    assert_eq!([&annotation["slow"]["calls"], &annotation["usual"]["calls"]], [2, 998]);
    let checksum = row(&annotation, "checksum");
    assert_eq!([&checksum["slow"]["count"], &checksum["usual"]["count"]], [8000 + 32, 998 * 32]);
    let text = sample.run("annotate process --slower-than 10us").succeeds().stdout;
    assert!(
        text.contains("slow: loop: 20,000 rounds")
            && text.contains("usual: loop: 32 rounds per entry"),
        "{text}"
    );
    assert!(sample.run("annotate process --slower-than 1s").succeeds().stdout.contains("no call"));
    // Only the outermost call of a recursion counts.
    assert_eq!(annotate(&sample, "fibonacci --slower-than 1ns")["slow"]["calls"], 1);
}

#[test]
fn the_result_does_not_depend_on_how_the_work_is_split() {
    for (name, arguments) in [
        ("lines", "look_up --asm --slower-than 70ns"),
        ("lines", "main --time 1.2924,1.2926"),
        ("fibers", "descend --slower-than 500ns"),
        ("exceptions", "_Unwind_Find_FDE"),
        ("processes", "main"),
    ] {
        let sample = Sample::unpack(name);
        let in_pieces = annotate(&sample, &format!("{arguments} --chunk-size 1 --threads 2"));
        assert_eq!(annotate(&sample, &format!("{arguments} --threads 1")), in_pieces, "{name}");
    }
}

#[test]
fn without_lines_it_shows_instructions_and_an_inlined_function_shows_its_hosts() {
    let text = Sample::unpack("retpoline").run("annotate main").succeeds().stdout;
    assert!(text.contains("Address  Instruction") && text.contains("build with -g"), "{text}");
    let sample = Sample::unpack("lines");
    let text = sample.run("annotate mix").succeeds().stdout;
    assert!(text.contains("only as inlined code") && text.contains("look_up  (lines)"), "{text}");
    sample.run("annotate mix --slower-than 1us").fails(1, "was inlined");
    sample.run("annotate procss").fails(1, "did you mean process");
    sample.run("annotate process --source-dir nowhere").fails(1, "nowhere");
}

#[test]
fn a_source_that_is_missing_or_changed_is_flagged() {
    let source = "void main(void)\n{ work(); }\n";
    let sum = Sample::empty().shell(&format!("printf '{source}' | md5sum")).succeeds().stdout;
    let file = format!(r#""/gone" "src/main.c" md5 0x{}"#, &sum[..32]);
    let code = format!(".file 0 {file}\n .file 1 {file}\n main: .loc 1 2; nop; ret");
    let built = Sample::build(&code, "psb; pge main; pgd");
    assert!(built.run("annotate main").succeeds().stdout.contains("main.c was not found"));
    for (saved, is_same) in [
        (source.into(), true),
        (source.replace('\n', "\r\n"), true),
        (format!("{source}\n"), false),
    ] {
        built.write("elsewhere/main.c", saved);
        let text = built.run("annotate main --source-dir elsewhere").succeeds().stdout;
        assert!(text.contains("{ work(); }") && text.contains("WARNING") != is_same, "{text}");
    }
    let unchecked = Sample::build("main: ret", "psb; pge main; pgd");
    assert!(!unchecked.run("annotate main").succeeds().stdout.contains("newer"));
    let edited = unchecked.shell("touch -d tomorrow program.s; ptrace-rs annotate main");
    assert!(edited.succeeds().stdout.contains("newer than the binary"));

    let sample = Sample::unpack("lines");
    // GCC records no checksum, but a file can still be too short. This one is at the recorded path.
    sample.write("lines/loops.c", "\x1b[2J\n".repeat(30));
    let text = sample.run("annotate process").succeeds().stdout;
    assert!(text.contains("WARNING") && !text.contains('\x1b'), "{text}");
}

#[test]
fn a_source_comes_from_debuginfod() {
    let sample = Sample::build("main: nop; ret", "psb; pge main; pgd");
    let source = sample.text("program.s");
    std::fs::remove_file(sample.path("program.s")).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let command = format!(
        "NO_PROXY=127.0.0.1 DEBUGINFOD_URLS=http://{} ptrace-rs annotate main",
        listener.local_addr().unwrap()
    );
    let server = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let request = Vec::from_iter(lines.take_while(|line| !line.is_empty())).remove(0);
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{source}", source.len())
            .unwrap();
        request
    });
    // The second time, the server is gone.
    for _ in 0..2 {
        assert!(sample.shell(&command).succeeds().stdout.contains("main: nop; ret"));
    }
    let request = server.join().unwrap();
    assert!(
        request.starts_with("GET /buildid/")
            && request.contains("/source/")
            && request.contains("%2Fprogram.s "),
        "{request}"
    );
}

#[test]
fn explain_names_the_slow_line_and_the_separating_branch() {
    let sample = Sample::unpack("lines");
    let slowest = |arguments: &str| {
        let json = sample.run(&format!("explain --json {arguments}")).succeeds().stdout;
        serde_json::from_str::<Value>(&json).unwrap()["slowest"].take()
    };
    for (function, rank, file, comment, rounds) in [
        ("process", 0, "loops.c", "spin", Some([20_000, 32])),
        ("look_up", 0, "loops.c", "probe", Some([20_000, 0])),
        ("look_up", 1, "loops.c", "checksum", Some([8000, 32])),
        // The compiler has unrolled this one.
        ("digest", 0, "iterator.rs", "fold", None),
        ("digest --inlines", 0, "iterator.rs", "fold", None),
        ("rest", 0, "loops.c", "sleep", None),
    ] {
        let calls = slowest(function);
        assert_eq!(calls, slowest(&format!("{function} --chunk-size 1")));
        let call = &calls[rank];
        assert_eq!(call["cause"]["line"], line_of(file, comment), "{function}");
        assert!(call["cause"]["file"].as_str().unwrap().ends_with(file));
        if let Some(rounds) = rounds {
            assert_eq!([&call["line"]["rounds"], &call["line"]["median"]["rounds"]], rounds);
        }
    }
    let branch = &slowest("process")[0]["branch"];
    assert_eq!(
        [&branch["line"], &branch["others_alike"]],
        [line_of("loops.c", "first difference"), 0]
    );
    // It takes no branch that the others do not.
    assert!(slowest("look_up")[1]["branch"].is_null());
    let text = sample.run("explain process").succeeds().stdout;
    assert!(
        text.contains(&format!("line {}: 20,000 rounds against 32", line_of("loops.c", "spin"))),
        "{text}"
    );
}
