//! Hardware breakpoints. The workload calls a function with the call's number and 7.

use std::time::Duration;

use perf_event_open_sys::bindings::PERF_RECORD_SAMPLE;

use super::*;
use crate::record::FilterQuery;
use crate::record::symbols::Search;

fn with_triggers(bench: &Bench, places: &[&str], steps: &str) -> Options {
    let triggers = places.iter().map(|place| place.parse().unwrap()).collect();
    Options { triggers, ..bench.options(steps) }
}

fn causes(options: &Options) -> Vec<String> {
    let mut log = Log::default();
    log.record(options).unwrap();
    log.causes()
}

fn refusal(bench: &Bench, places: &[&str]) -> String {
    let options = with_triggers(bench, places, "idle");
    Log::default().record(&options).err().unwrap().to_string()
}

fn marked_line() -> usize {
    let source = include_str!("../../../tests/record/workload.c");
    1 + source.lines().position(|line| line.contains("the line that tests break at")).unwrap()
}

#[test]
fn every_way_of_naming_a_place_fires() {
    if !has_breakpoints() {
        return;
    }
    let bench = Bench::new();
    let symbols = Command::new("nm").arg(bench.path("workload")).output().unwrap();
    assert!(symbols.status.success());
    let symbols = symbols.stdout;
    let symbols = String::from_utf8(symbols).unwrap();
    let beta = symbols.lines().find_map(|line| line.strip_suffix(" T beta")).unwrap();
    let address = format!("0x{}", beta.trim_start_matches('0'));
    let plugin = format!("in_first@{}", bench.path("libfirst.so").display());
    for (place, steps, name) in [
        ("beta", "alpha=5 beta", "beta"),
        ("beta", "fork beta", "beta"),
        ("beta", "exec ./workload control=resume beta", "beta"),
        (&address, "alpha=5 beta", &address),
        ("in_linked", "linked", "in_linked"),
        ("in_linked@liblinked", "linked", "in_linked"),
        (&plugin, "load=libfirst.so control=resume plugin=1", "in_first"),
        (".", "magic", "magic_trace_stop_indicator"),
        ("?", "alpha gamma", "gamma_ray"),
    ] {
        assert_eq!(causes(&with_triggers(&bench, &[place], steps)), [format!("{name}[0, 7]")]);
        assert_eq!(bench.count_records(PERF_RECORD_SAMPLE), 1);
    }
}

#[test]
fn names_and_lines_from_a_separate_debug_file_fire() {
    if !has_breakpoints() {
        return;
    }
    let bench = Bench::new();
    let split = "objcopy --only-keep-debug workload workload.debug; strip workload
                 objcopy --add-gnu-debuglink=workload.debug workload";
    assert!(
        Command::new("sh").args(["-ec", split]).current_dir(&bench.0).status().unwrap().success()
    );
    let line = format!("workload.c:{}", marked_line());
    for (place, steps) in [("beta", "alpha=5 beta"), (&line, "alpha=5 outer")] {
        assert_eq!(causes(&with_triggers(&bench, &[place], steps)), [format!("{place}[0, 7]")]);
    }
    assert!(refusal(&bench, &["gama_ray"]).contains("Did you mean:\n    gamma_ray\n"));

    let filter: FilterQuery = format!("beta@{}", bench.path("workload").display()).parse().unwrap();
    assert_eq!(filter.resolve(&Search::new(&[], false), None).unwrap().len(), 1);

    fs::remove_file(bench.path("workload.debug")).unwrap();
    assert!(refusal(&bench, &["beta"]).contains("no function `beta`"));
}

#[test]
fn all_four_breakpoints_are_free_after_waiting_for_the_libraries() {
    if !has_breakpoints() {
        return;
    }
    let bench = Bench::new();
    let options = with_triggers(&bench, &["alpha", "beta", "outer", "in_linked"], "linked");
    assert_eq!(causes(&options), ["in_linked[0, 7]"]);
}

#[test]
fn a_line_of_an_inlined_function_fires_in_each_kind_of_debug_information() {
    if !has_breakpoints() {
        return;
    }
    let place = format!("record/workload.c:{}", marked_line());
    for flags in [&["-gdwarf-4", "-no-pie"][..], &["-gdwarf-5", "-gz"], &["-gsplit-dwarf"]] {
        let bench = Bench::with_flags(flags);
        let options = with_triggers(&bench, &[&place], "alpha=5 outer");
        assert_eq!(causes(&options), [format!("{place}[0, 7]")]);
    }
    assert!(refusal(&Bench::with_flags(&["-g0"]), &[&place]).contains("-g"));
}

#[test]
fn a_thread_created_after_attaching_fires() {
    if !has_breakpoints() {
        return;
    }
    let bench = Bench::new();
    let command = bench.command("tell=told await=go thread beta");
    let mut target = Command::new(&command[0]).args(&command[1..]).spawn().unwrap();
    fs::read(bench.path("told")).unwrap();
    let subject = TargetChoice::Processes(vec![target.id()]);
    let go = || fs::write(bench.path("go"), "\n").unwrap();
    let mut log = Log { on_ready: Some(Box::new(go)), ..Log::default() };
    log.record(&Options { subject, ..with_triggers(&bench, &["beta"], "") }).unwrap();
    assert!(target.wait().unwrap().success());
    let is_on_other_thread = |notice: &Notice| matches!(notice, Notice::Snapshot { cause: SnapshotCause::Trigger(hit), .. } if hit.tid != target.id());
    assert!(log.notices.iter().any(is_on_other_thread));
}

#[test]
fn a_hot_trigger_fires_once_and_never_hangs() {
    if !has_breakpoints() {
        return;
    }
    let bench = Bench::new();
    for _ in 0..100 {
        assert_eq!(causes(&with_triggers(&bench, &["alpha"], "hot")), ["alpha[0, 7]"]);
    }
}

#[test]
fn hits_count_except_during_a_cooldown_or_a_pause() {
    if !has_breakpoints() {
        return;
    }
    let bench = Bench::new();
    let steps = "alpha control=pause gamma control=resume beta control=resume alpha control=resume";
    let with = |snapshots, cooldown| {
        let options = with_triggers(&bench, &["alpha", "beta", "gamma_ray"], steps);
        causes(&Options { snapshots: Some(snapshots), cooldown, ..options })
    };
    assert_eq!(with(0, Duration::ZERO), ["alpha[0, 7]", "beta[0, 7]", "alpha[0, 7]", "End"]);
    assert_eq!(with(2, Duration::ZERO), ["alpha[0, 7]", "beta[0, 7]"]);
    assert_eq!(with(2, Duration::MAX), ["alpha[0, 7]", "End"]);
}

#[test]
fn other_code_at_a_triggers_address_does_not_fire() {
    if !has_breakpoints() {
        return;
    }
    let bench = Bench::new();
    let place = format!("in_first@{}", bench.path("libfirst.so").display());
    let steps = "load=libfirst.so control=resume unload load=libsecond.so control=resume plugin=1";
    assert_eq!(causes(&with_triggers(&bench, &[&place], steps)), ["End"]);
}

/// On a busy machine an earlier request may be slow as well, but the 61st always is.
#[test]
fn a_slow_span_fires_and_fast_ones_do_not() {
    if !has_breakpoints() {
        return;
    }
    let bench = Bench::new();
    let with = |limit| {
        let span = Some(("request_begin,request_end".parse().unwrap(), limit));
        causes(&Options { span, snapshots: Some(0), ..bench.options("requests=61") })
    };
    let slow = with(Duration::from_millis(200));
    assert!(slow.contains(&"request_end[61, 1]".to_owned()) && slow.len() < 10, "{slow:?}");
    assert_eq!(with(Duration::from_secs(3600)), ["End"]);
}

#[test]
fn a_place_that_cannot_be_found_is_explained() {
    if !has_breakpoints() {
        return;
    }
    let bench = Bench::new();
    for (places, expected) in [
        (&["gama_ray"][..], "Did you mean:\n    gamma_ray\n"),
        (&["inlined_away"], "inlined"),
        (&["workload.c:1"], "has no code of its own"),
        (&["elsewhere.c:1"], "no code comes from that file"),
        (&["0x1"], "no code at 0x1"),
        (&["f@/no/such/file"], "cannot read /no/such/file"),
        (&["alpha", "beta", "outer", "repeat", "main"], "need 5 hardware breakpoints"),
    ] {
        let message = refusal(&bench, places);
        assert!(message.contains(expected), "{message}");
    }
    if cfg!(target_env = "gnu") {
        assert!(refusal(&bench, &["strlen"]).contains("indirect function"));
    }
}
