//! The flight recorder, by sampling on this machine's own kernel. `tests/vm/scenarios/cases/flight.sh`
//! has what needs a trace, a cgroup or a disk of its own.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use crate::support::*;

const RECORD: &str =
    "ptrace-rs record --no-wakeups --call-graph fp -F 4000 --control control --control-ack ack";

/// `tests/record/workload.c` explains its steps.
fn workload() -> Sample {
    let sample = Sample::empty();
    let build = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/record/build");
    sample.shell(&format!("'{build}' . && mkfifo control ack told go")).succeeds();
    sample
}

fn snapshots(sample: &Sample) -> Vec<String> {
    let listing = sample.shell("ls -A perf.data/snapshots").succeeds().stdout;
    listing.lines().map(Into::into).collect()
}

/// The report of a recording that is finished and has its code. `--strict` would also fail on the
/// samples that a busy machine drops.
fn report_of_whole(sample: &Sample, input: &str) -> String {
    let run = sample.run(&format!("report {input}")).succeeds();
    let faults = ["not finished", "damaged", "cut short", "not found"];
    assert!(!faults.iter().any(|fault| run.stderr.contains(fault)), "{}", run.stderr);
    run.stdout
}

fn sample_times(sample: &Sample, input: &str) -> Vec<String> {
    let listing = sample.run(&format!("dump {input} --samples --fields time")).succeeds().stdout;
    listing.lines().map(Into::into).collect()
}

#[test]
fn the_newest_snapshots_stand_alone_and_the_whole_has_each_sample_once() {
    let sample = workload();
    let steps = "times=5 spin-ms=20+control=snapshot";
    sample
        .shell(&format!("{RECORD} --keep 3 --snapshot-size 16K -- ./workload {steps}"))
        .succeeds()
        .says("in 3 of 6 snapshots");
    assert_eq!(snapshots(&sample), ["000004", "000005", "000006"]);
    sample.shell("rm workload; cp -r perf.data/snapshots/000004 alone").succeeds();
    assert!(report_of_whole(&sample, "alone").contains(" spin "));

    let each = snapshots(&sample).into_iter().map(|name| format!("perf.data/snapshots/{name}"));
    let mut distinct = Vec::from_iter(each.flat_map(|input| sample_times(&sample, &input)));
    let repeated = distinct.len();
    distinct.sort();
    distinct.dedup();
    assert!(distinct.len() < repeated, "the snapshots do not overlap");
    assert_eq!(sample_times(&sample, "perf.data"), distinct);
    report_of_whole(&sample, "perf.data");
    let by_perf = sample.shell("perf script -i alone --symfs alone/symfs -G -F ip").succeeds();
    assert_eq!(by_perf.stdout.lines().count(), sample_times(&sample, "alone").len());

    sample.shell("ptrace-rs pack -o packed && rm -r perf.data").succeeds();
    assert_eq!(sample_times(&sample, "packed"), distinct);
    assert!(report_of_whole(&sample, "packed/snapshots/000005").contains(" spin "));
}

#[test]
fn the_hook_gets_each_path_as_one_argument_and_a_failure_is_said() {
    let sample = workload();
    sample.write(
        "my hook",
        "#!/bin/sh\nptrace-rs report \"$1\" >report && echo \"$# $1\" >>calls; exit 7\n",
    );
    let output = "'$(touch injected); a b'";
    let record = format!("chmod +x 'my hook'; {RECORD} -o {output} --on-snapshot './my hook'");
    let run =
        sample.shell(&format!("{record} -- ./workload spin-ms=20 control=snapshot spin-ms=20"));
    run.succeeds().says("--on-snapshot failed").says("exit status: 7");
    let recording = sample.path("$(touch injected); a b").canonicalize().unwrap();
    let calls =
        ["000001", "000002"].map(|name| format!("1 {}/snapshots/{name}\n", recording.display()));
    assert_eq!(sample.text("calls"), calls.concat());
    assert!(!sample.path("injected").exists());
}

#[test]
fn max_disk_holds_at_every_snapshot_and_ends_a_full_recording() {
    let sample = workload();
    let kilobytes = |text: &str| -> Vec<u64> {
        text.lines().map(|line| number(line.split('\t').next().unwrap())).collect()
    };
    let record = "ptrace-rs record --no-wakeups -F 4000 --call-graph dwarf,1K --control control --control-ack ack --max-disk 12M";
    let ask = "for _ in $(seq 30); do sleep 0.05; echo snapshot >control; read -r _ <ack; du -sk perf.data; done";
    let run = sample
        .shell(&format!(
            "{record} -- ./workload tell=told hot & read -r _ <told; {ask}; kill $!; wait $!"
        ))
        .succeeds();
    let sizes = kilobytes(&run.stdout);
    assert!(sizes.iter().all(|&size| size <= 12 << 10) && sizes[29] > 6 << 10, "{sizes:?}");
    let kept = snapshots(&sample);
    assert!((2..30).contains(&kept.len()) && kept.last().unwrap() == "000031", "{kept:?}");

    let run = sample.shell(&format!("{record} --full -- ./workload hot; du -sk perf.data"));
    let sizes = kilobytes(&run.succeeds().says("--max-disk is reached").stdout);
    assert!((6 << 10..=12 << 10).contains(&sizes[0]), "{sizes:?}");
    report_of_whole(&sample, "perf.data");
}

#[test]
fn no_kill_costs_a_snapshot_that_was_announced() {
    let sample = workload();
    for round in 0..20 {
        let ask = "while echo snapshot >control && read -r _ <ack; do :; done";
        let script = format!(
            "./workload tell=told hot & read -r target <told
            {RECORD} --max-disk 1G --snapshot-size 64K -p $target 2>log & recorder=$!
            until grep -q Recording log; do sleep 0.01; done; sleep 0.05
            ({ask}) & asker=$!
            until grep -q 'saved as' log; do sleep 0.01; done
            sleep 0.0{round:02}; kill -9 $recorder $target $asker; wait"
        );
        sample.shell(&format!("rm -f log; {script}")).succeeds();
        let (log, on_disk) = (sample.text("log"), snapshots(&sample));
        let announced = log.lines().filter_map(|line| line.rsplit_once("/snapshots/"));
        announced
            .for_each(|(_, name)| assert!(on_disk.iter().any(|found| found == name), "{name}"));
        // Each that has its name is whole, or the recording around them would say otherwise.
        let whole = sample.run("report").succeeds().says("was not finished");
        assert!(!whole.stderr.contains("damaged"), "{}", whole.stderr);
        let last = format!("perf.data/snapshots/{}", on_disk.last().unwrap());
        assert!(report_of_whole(&sample, &last).contains(" repeat "));
    }
}

#[test]
fn threads_that_the_kept_samples_do_not_show_are_not_written() {
    let sample = workload();
    let steps = "churn=20000 spin-ms=400";
    sample.shell(&format!("{RECORD} --snapshot-size 16K -- ./workload cpu=0 {steps}")).succeeds();
    let forks =
        sample.shell("perf script -i perf.data --show-task-events | grep -c PERF_RECORD_FORK");
    assert!(number(forks.succeeds().stdout.trim()) < 2000);
    assert!(sample.run("report").succeeds().stdout.contains(" spin "));
}

#[test]
fn what_cannot_work_is_refused_before_anything_runs() {
    let sample = Sample::empty();
    for (flags, status, message) in [
        ("--keep 0", 2, "at least 1"),
        ("--keep 2 --full", 2, "cannot be used with"),
        ("--max-disk 100K", 1, "too little"),
        ("--on-snapshot 'cat > log'", 2, "needs a shell"),
        ("--on-snapshot 'cp -r {} there'", 2, "last argument"),
        ("--on-snapshot no-such-program", 2, "cannot run"),
        ("--on-snapshot \"echo 'a\"", 2, "not closed"),
        ("--cgroup no-such.service", 1, "cgroup"),
    ] {
        sample
            .shell(&format!("ptrace-rs record --no-wakeups --sampling {flags} -- touch ran"))
            .fails(status, message);
    }
    assert_eq!(sample.shell("ls -A").stdout, "");
}

#[test]
fn a_crash_outranks_an_earlier_hit() {
    let sample = workload();
    let steps = "beta control=resume spin-ms=20 crash";
    let run = sample.shell(&format!("{RECORD} --trigger beta --keep 1 -- ./workload {steps}"));
    run.fails(139, "the command crashed; saved as");
    assert_eq!(snapshots(&sample), ["000002"]);
}

#[test]
fn what_a_recording_could_not_follow_is_told() {
    let sample = workload();
    let span = "--trigger-span alpha,beta --slower-than 1ms";
    let steps = "alpha control=resume control=pause control=resume sleep-ms=5 beta";
    let run = sample.shell(&format!("{RECORD} {span} -- ./workload {steps}")).succeeds();
    let run = run.says("1 span under way during a cooldown or a pause");
    assert!(!run.stderr.contains("did not reach") && !run.stderr.contains("still running"));

    let daemon = "sh -c './workload await=go >/dev/null 2>&1 &'; echo >go";
    sample.shell(&format!("{RECORD} -- {daemon}")).succeeds().says("are still running");

    let hits =
        "--full --trigger beta --after 60s -- ./workload freeze-parent beta=7+signal-parent=18";
    sample.shell(&format!("{RECORD} {hits}")).succeeds().says("6 more fired with it");
}
