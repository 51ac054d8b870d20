//! The HTML report and `view`, in headless Chromium.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::reports::with_hostile_name;
use crate::support::*;

/// The page after its scripts have run. No name resolves, so nothing but loopback is reached.
fn rendered(sample: &Sample, url: &str) -> String {
    let flags = "--headless --no-sandbox --disable-gpu --no-proxy-server --no-first-run --disable-background-networking \
                 --disable-component-update --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' --user-data-dir=profile";
    sample
        .shell(&format!(
            "HOME=$PWD timeout 120 chromium {flags} --virtual-time-budget=20000 --dump-dom {url}"
        ))
        .succeeds()
        .stdout
}

#[test]
fn the_html_report_draws_and_keeps_names_as_text() {
    let sample = with_hostile_name();
    sample.run("report --format html -o report.html").succeeds();
    let page = rendered(&sample, "file://$PWD/report.html");
    assert!(
        page.contains("&lt;/script&gt;&lt;img")
            && !page.contains("<img src=\"x\"")
            && !page.contains("<title>1<")
    );
    assert!(page.contains("<td") && page.contains(">work<"));
}

#[test]
fn a_function_opens_its_lines_and_only_named_folders_give_source() {
    let sample = Sample::unpack("lines");
    let source = include_str!("../../samples/workloads/lines/loops.c");
    sample.write("lines/loops.c", source.replace("/* spin */", "/* </script><b>secret */"));
    sample
        .shell("mkdir other; ln -s ../lines other/lines; ln -s ../lines/loops.c other")
        .succeeds();
    for flags in ["", " --source-dir other"] {
        assert!(
            !sample
                .run(&format!("report --format html{flags}"))
                .succeeds()
                .stdout
                .contains("secret")
        );
    }
    sample.run("report --format html --source-dir lines -o report.html").succeeds();
    let click = "[...document.querySelectorAll('td')].find((cell) => cell.textContent === 'process').click()";
    sample.write("report.html", format!("{}<script>{click}</script>", sample.text("report.html")));
    let page = rendered(&sample, "file://$PWD/report.html");
    let row = |text: &str| page.split("<tr").skip(1).find(|row| row.contains(text)).unwrap();
    assert!(row("&lt;b&gt;secret").contains("<td>52,000</td>"));
    assert!(row(">[system call]<").contains("<td>(1)</td>"));
    assert!(page.contains(r#"<ul id="gaps" hidden"#) && !page.contains(r#"id="details" hidden"#));
}

#[test]
fn the_html_report_names_its_gaps() {
    let sample = Sample::build(
        "main: jz main; ret",
        "psb; pge main; tnt 11; ovf; wait 900; fup main; tnt 0; pgd",
    );
    sample.run("report --format html -o report.html").succeeds();
    assert!(
        rendered(&sample, "file://$PWD/report.html")
            .contains(r#"<ul id="gaps"><li>Gap [overflow]: "#)
    );
}

struct Viewer(Child, String);

impl Drop for Viewer {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

fn view(sample: &Sample, arguments: &[&str]) -> Viewer {
    let mut command = Command::new(crate::support::binary());
    command
        .args(["view", "--no-browser"])
        .args(arguments)
        .current_dir(sample.path(""))
        .env("SSH_CONNECTION", "192.0.2.1 5 192.0.2.9 2222");
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(std::fs::File::create(sample.path("log")).unwrap())
        .spawn()
        .unwrap();
    let url = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    Viewer(child, url)
}

/// Speaks Perfetto's protocol, and shows what it was given in the page around it.
const STAND_IN_UI: &str =
    "<script>onmessage = ({ data, source }) => data === 'PING' ? source.postMessage('PONG', '*')
    : (parent.document.title = `got ${data.perfetto.buffer.byteLength} bytes`)</script>";

#[test]
fn view_hands_the_timeline_to_the_ui() {
    let sample = with_hostile_name();
    sample.shell("mkdir ui; ptrace-rs decode").succeeds();
    sample.write("ui/index.html", STAND_IN_UI);
    let viewer = view(&sample, &["perf.data", "--ui-dir", "ui"]);
    assert!(
        rendered(&sample, &viewer.1)
            .contains(&format!("got {} bytes", sample.read("trace.fxt").len()))
    );
    let log = sample.text("log");
    assert!(
        log.contains("ssh -N -L") && log.contains("-p 2222") && log.contains("192.0.2.9"),
        "{log}"
    );
}

#[test]
fn view_serves_that_one_file_to_those_who_know_the_path() {
    let sample = with_hostile_name();
    sample
        .shell("mkdir ui; touch ui/index.html; ptrace-rs decode; ptrace-rs decode -o t.zst")
        .succeeds();
    let viewer = view(&sample, &["t.zst", "--ui-dir", "ui"]);
    let (url, curl) = (&viewer.1, "curl -s --noproxy '*' --path-as-is");
    sample.shell(&format!("{curl} {url}trace | cmp - trace.fxt")).succeeds();
    let root = url.trim_end_matches('/').rsplit_once('/').unwrap().0;
    for (request, status) in [
        (format!("{root}/trace"), "404"),
        (format!("{url}ui/../perf.data"), "404"),
        (format!("-H 'Host: example.org' {url}trace"), "403"),
        (format!("-X PUT {url}trace"), "405"),
    ] {
        assert_eq!(
            sample
                .shell(&format!("{curl} -o /dev/null -w '%{{http_code}}' {request}"))
                .succeeds()
                .stdout,
            status
        );
    }
    sample.run("view trace.fxt --ui-dir .").fails(1, "index.html");
}
