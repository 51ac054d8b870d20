//! The HTML report, in headless Chromium.

use crate::reports::with_hostile_name;
use crate::support::*;

/// The page after its scripts have run.
fn rendered(sample: &Sample, url: &str) -> String {
    sample
        .shell(&format!(
            "HOME=$PWD timeout 120 {CHROMIUM} --virtual-time-budget=20000 --dump-dom {url}"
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
