//! Sideband, images, and the ways in which a recording starts and ends.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use perf_event_open_sys::bindings as abi;

use super::*;
use crate::record::EndReason;

fn saved(bench: &Bench, name: &str) -> Vec<u8> {
    let path = format!("perf.data/symfs{}", bench.path(name).display());
    fs::read(bench.path(&path)).unwrap()
}

#[test]
fn a_command_is_followed_through_threads_forks_and_plugins() {
    if !has_perf_events() {
        return;
    }
    let bench = Bench::new();
    let options = bench.options("thread load=libfirst.so fork load=libsecond.so exit=7");
    let (recorded, status) = Log::default().record(&options).unwrap();
    assert_eq!(status, Some(7));
    assert_eq!(recorded.summary.missing_images, [] as [PathBuf; 0]);
    for name in ["workload", "liblinked.so", "libfirst.so", "libsecond.so"] {
        assert!(saved(&bench, name) == fs::read(bench.path(name)).unwrap(), "{name}");
    }
    assert_eq!(bench.count_records(abi::PERF_RECORD_FORK), 3);
    assert_eq!(bench.count_records(abi::PERF_RECORD_EXIT), 3);
    assert!(bench.count_records(abi::PERF_RECORD_SWITCH) > 0);
    assert_eq!(bench.path("perf.data").metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn attaching_saves_a_deleted_program_and_leaves_it_running() {
    if !has_perf_events() {
        return;
    }
    let bench = Bench::new();
    let command = bench.command("background idle tell=told await=go exit=3");
    let mut target = Command::new(&command[0]).args(&command[1..]).spawn().unwrap();
    fs::read(bench.path("told")).unwrap();
    let program = fs::read(bench.path("workload")).unwrap();
    fs::remove_file(bench.path("workload")).unwrap();

    let subject = TargetChoice::Processes(vec![target.id()]);
    let options = Options { subject, duration: Some(Duration::ZERO), ..bench.options("") };
    let recorded = Log::default().record(&options);
    fs::write(bench.path("go"), "\n").unwrap();
    assert_eq!(target.wait().unwrap().code(), Some(3));
    assert_eq!(recorded.unwrap().0.end_reason, EndReason::DurationElapsed);
    assert!(saved(&bench, "workload (deleted)") == program);
    assert_eq!(bench.count_records(abi::PERF_RECORD_COMM), 2);
}

#[test]
fn a_target_that_is_killed_ends_the_recording() {
    if !has_perf_events() {
        return;
    }
    let bench = Bench::new();
    let mut target = Command::new(bench.path("workload")).arg("idle").spawn().unwrap();
    let options =
        Options { subject: TargetChoice::Processes(vec![target.id()]), ..bench.options("") };
    let mut log = Log { on_ready: Some(Box::new(|| target.kill().unwrap())), ..Log::default() };
    assert_eq!(log.record(&options).unwrap().0.end_reason, EndReason::TargetExited(None));
    assert_eq!(log.causes(), ["End"]);
    drop(log);
    target.wait().unwrap();

    let (_, status) = Log::default().record(&bench.options("crash")).unwrap();
    assert_eq!(status, Some(128 + 11));
}

#[test]
fn commands_are_answered_and_stop_can_leave_the_command_running() {
    if !has_perf_events() {
        return;
    }
    let bench = Bench::new();
    let steps =
        "control=snapshot control=pause control=snapshot control=resume control=stop exit=5";
    let mut log = Log::default();
    let (recorded, status) =
        log.record(&Options { keep_running: true, ..bench.options(steps) }).unwrap();
    assert_eq!(log.causes(), ["Control", "Control", "End"]);
    assert_eq!((recorded.end_reason, status), (EndReason::StopCommand, Some(5)));
}

#[test]
fn a_start_that_fails_leaves_nothing() {
    if !has_perf_events() {
        return;
    }
    let bench = Bench::new();
    let entries = || fs::read_dir(bench.path("")).unwrap().count();
    let before = entries();
    for (subject, cause) in [
        (TargetChoice::Command(vec!["/no/such/program".into()]), "cannot run /no/such/program"),
        (TargetChoice::Processes(vec![u32::MAX]), "no process or thread 4294967295"),
    ] {
        let error = Log::default().record(&Options { subject, ..bench.options("") }).err().unwrap();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert_eq!(entries(), before);
}
