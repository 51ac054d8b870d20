//! The page of `view`, in headless Chromium with the real Perfetto UI.
//! `SCREENSHOTS=FOLDER` keeps a picture of each step.

use std::net::TcpListener;
use std::process::Command;

use serde_json::{Value, json};

use crate::reports::{HOSTILE_NAME, with_hostile_name};
use crate::support::*;
use crate::view::with_trigger;

/// Perfetto's handle for debugging.
const TRACE: &str = "frames[0].app.trace";

fn view_with_ui(sample: &Sample, arguments: &str) -> Viewer {
    let ui = concat!(env!("CARGO_TARGET_TMPDIR"), "/perfetto-ui");
    let fetch = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/fetch-perfetto-ui");
    Run::of(Command::new(fetch).arg(ui)).succeeds();
    std::os::unix::fs::symlink(ui, sample.path("ui")).unwrap();
    Viewer::start(sample, &format!("{arguments} --ui-dir ui"))
}

/// Its UI is at a port that hangs up.
fn view_with_broken_ui(sample: &Sample) -> Viewer {
    let broken_ui = TcpListener::bind("127.0.0.1:0").unwrap();
    let arguments = format!("view --ui-url http://{}", broken_ui.local_addr().unwrap());
    std::thread::spawn(move || broken_ui.incoming().for_each(drop));
    Viewer::start(sample, &arguments)
}

/// Waits until a frame that has not been waited for yet shows its tracks.
fn wait_for_perfetto(page: &mut Chromium) {
    page.wait_for(
        "!frames[0].isSeen && !frames[0].app.isLoadingTrace && \
         frames[0].document.querySelector('.pf-track') && (frames[0].isSeen = true)",
    );
}

fn ask_perfetto(page: &mut Chromium, value: &str, rows: &str) -> String {
    let sql = json!(format!("select cast({value} as text) as answer from {rows}"));
    let first = "(rows) => rows.firstRow({ answer: 'str' }).answer";
    page.run(&format!("{TRACE}.engine.query({sql}).then({first})")).as_str().unwrap().into()
}

fn count_in_perfetto(page: &mut Chromium, name: &str) -> usize {
    ask_perfetto(page, "count(*)", &format!("slice where name = '{name}'")).parse().unwrap()
}

/// The name and duration of the selected slice, once it fills much of the view.
fn zoomed_selection(page: &mut Chromium) -> Value {
    page.wait_for(&format!(
        "(({{ name, dur }}, view) => Number(dur) > view.duration / 2 && [name, Number(dur)])\
         ({TRACE}.selection.selection, {TRACE}.timeline.visibleWindow)"
    ))
}

fn window_in_address(page: &mut Chromium) -> [u64; 2] {
    ["from", "to"].map(|end| {
        let text = page.run(&format!("new URLSearchParams(location.hash.slice(1)).get('{end}')"));
        number(text.as_str().unwrap())
    })
}

#[test]
fn open_drag_click_an_outlier_reload_and_go_back() {
    let sample = Sample::unpack("lock");
    let (slices, _) = sample.slices();
    let requests = Vec::from_iter(slices.iter().filter(|slice| &*slice.name == "handle_request"));
    let viewer = view_with_ui(&sample, "view");
    let page = &mut Chromium::open(&sample, &viewer.url);
    wait_for_perfetto(page);
    page.take_screenshot("open");
    assert_eq!(count_in_perfetto(page, "handle_request"), 300);
    page.wait_for_text("#names", "janitor");
    let counters = ask_perfetto(page, "group_concat(name, '|')", "counter_track");
    assert!(counters.split('|').any(|name| name == "CPU 0 frequency (MHz)"), "{counters}");
    let [start, end] = window_in_address(page);

    page.drag("#strips", 0.25, 0.5);
    wait_for_perfetto(page);
    page.take_screenshot("drag");
    let [from, to] = window_in_address(page);
    assert_eq!([from, to].map(|time| ((time - start) * 200 / (end - start)).div_ceil(2)), [25, 50]);
    let within = requests.iter().filter(|call| from <= call.end && call.start <= to).count();
    assert_eq!(count_in_perfetto(page, "handle_request"), within);

    page.press(&["/"]);
    page.type_text("handle_req");
    page.press(&["Enter"]);
    page.wait_for_text("#figures", "300 calls");
    page.click("#slowest button");
    let longest = requests.iter().map(|call| call.end - call.start).max();
    for step in ["outlier", "reload"] {
        if step == "reload" {
            page.run("location.reload()");
        }
        wait_for_perfetto(page);
        assert_eq!(zoomed_selection(page), json!(["handle_request", longest]));
        page.wait_for_text("#explanation", "waiting for janitor");
        page.take_screenshot(step);
    }

    page.run("history.back()");
    wait_for_perfetto(page);
    page.take_screenshot("back");
    assert_eq!(window_in_address(page), [from, to]);
    assert_eq!(count_in_perfetto(page, "handle_request"), within);
    page.wait_for_text("#subject", "handle_request");
}

#[test]
fn it_opens_on_the_span_that_fired() {
    let sample = with_trigger();
    let viewer = view_with_broken_ui(&sample);
    let page = &mut Chromium::open(&sample, &viewer.url);
    page.wait_for_text("#explanation", "detour");
    page.wait_for_text("#subject", "serve");
    let [from, to] = window_in_address(page);
    let (slices, _) = sample.slices();
    let fired = slices.iter().find(|slice| &*slice.name == "detour").unwrap();
    assert!(from <= fired.start && fired.end <= to && to - from < 100_000, "{from} to {to}");
}

#[test]
fn a_timeline_goes_straight_to_perfetto() {
    let sample = with_hostile_name();
    sample.run("decode").succeeds();
    let viewer = view_with_ui(&sample, "view trace.fxt");
    let page = &mut Chromium::open(&sample, &viewer.url);
    wait_for_perfetto(page);
    assert_eq!(count_in_perfetto(page, "work"), 3);
}

#[test]
fn a_click_on_a_snapshots_mark_opens_just_its_trace() {
    let sample = Sample::build(
        "main: call work; jz main; syscall\n work: ret",
        "psb; pge main; tnt 11; snapshot; forget; wait 4000000000
         psb main; tnt 11; tnt 11; snapshot; forget; wait 4000000000; psb main; tnt 11; snapshot",
    );
    let viewer = view_with_broken_ui(&sample);
    let page = &mut Chromium::open(&sample, &viewer.url);
    page.wait_for_text("#window-notice", "slices");
    let hash = page.run("location.hash");
    page.click("#axis");
    page.wait_for(&format!("location.hash !== {hash}"));
    let [from, to] = window_in_address(page);
    let calls = sample.slices().0.into_iter().filter(|slice| &*slice.name == "work");
    let within = calls.filter(|call| from <= call.start && call.end <= to);
    assert!(within.count() == 2 && to - from < 10_000, "{from} to {to}");
}

#[test]
fn keys_work_names_stay_text_and_each_failure_gets_a_message() {
    let sample = with_hostile_name();
    let viewer = view_with_broken_ui(&sample);
    let page = &mut Chromium::open(&sample, &viewer.url);
    page.wait_for_text("#ui-notice", "cannot be reached");

    let ([start, end], hash) = (window_in_address(page), page.run("location.hash"));
    page.run("document.querySelector('#overview').focus()");
    page.press(&["+"]);
    page.wait_for(&format!("location.hash !== {hash}"));
    let [from, to] = window_in_address(page);
    assert!(start < from && to - from == (end - start) / 2);

    page.press(&["/"]);
    page.type_text("img");
    page.wait_for_text("#search-notice", "1 function");
    page.press(&["ArrowDown", "Enter"]);
    page.wait_for_text("#subject", HOSTILE_NAME);
    page.press(&["Tab", "Enter"]);
    page.wait_for_text("#explanation", "this call");
    assert_eq!(page.run("[document.images.length, document.title]"), json!([0, "perf.data"]));

    for (hash, notice, text) in [
        ("from=0&to=2000000&slices=4", "#window-notice", "Thinned to"),
        ("from=1&to=2", "#window-notice", "has no trace"),
        ("function=wokr", "#calls-notice", "no function named"),
        ("from=soon", "#address-notice", "from=soon is not valid"),
        ("from=1000900&to=1000100", "#address-notice", "must end after it starts"),
    ] {
        page.go_to(&format!("{}#{hash}", viewer.url));
        page.wait_for_text(notice, text);
    }
    drop(viewer);
    page.wait_for_text("#stopped", "has stopped");
    page.take_screenshot("failures");
}
