//! Recording without Intel PT, on this machine's own kernel.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use crate::support::*;

pub fn workload(flags: &str) -> Sample {
    let sample = Sample::empty();
    sample.write("split.c", include_str!("../record/split.c"));
    sample.shell(&format!("gcc -g {flags} -o split split.c")).succeeds();
    sample
}

/// The bounds allow for a virtual machine, whose timer takes no samples while its host runs others.
pub fn assert_split(sample: &Sample) {
    let chains = sample.run("dump --samples --fields chain").succeeds().stdout;
    let [heavy, light] = ["heavy", "light"]
        .map(|name| chains.matches(&format!("main > {name} > spin")).count() as f64);
    assert!(
        (2.0..=4.5).contains(&(heavy / light))
            && heavy + light >= 0.9 * chains.lines().count() as f64,
        "{heavy} to {light}"
    );
}

#[test]
fn stacks_need_no_frame_pointers_and_no_files_afterwards() {
    let sample = workload("-O2 -fomit-frame-pointer");
    sample.shell("objcopy --only-keep-debug split split.debug && strip split && objcopy --add-gnu-debuglink=split.debug split").succeeds();
    let logged: f64 = sample
        .run("record --no-wakeups --sampling -- ./split")
        .succeeds()
        .stdout
        .trim()
        .parse()
        .unwrap();
    sample.shell("rm split split.debug").succeeds();
    assert_split(&sample);
    let report = sample.run("report").succeeds().says("sampled, not traced").stdout;
    assert!(report.contains("heavy") && !report.contains("Calls"), "{report}");
    let top_row = report.lines().find(|row| row.contains(" spin ")).unwrap();
    assert!(top_row.contains("s  "), "it has no time: {top_row}");
    sample.run("explain heavy").fails(1, "sampled");

    let timeline = sample.timeline("");
    let anchor = timeline.instants.iter().find(|instant| instant.name == "wall clock").unwrap();
    let time_of_day =
        |time: u64| (time - anchor.start + number(&anchor.arguments["unix_ns"])) as f64 / 1e9;
    let (heavy, light) =
        (timeline.named("heavy").last().unwrap(), timeline.named("light").next().unwrap());
    assert!((time_of_day(heavy.end) - 1e-3..time_of_day(light.start) + 3e-3).contains(&logged));
}

#[test]
fn frame_pointers_work_with_a_full_recording_and_another_event() {
    let sample = workload("-O0");
    sample.run("record --no-wakeups --full --call-graph fp --frequency 2000 -- ./split").succeeds();
    assert_split(&sample);
    sample.run("record --no-wakeups --sampling --events page-faults -- true").succeeds();
    assert!(sample.run("report --event faults").succeeds().stdout.contains("ld-linux"));
}

#[test]
fn a_trigger_saves_the_end_of_a_small_ring() {
    let sample = workload("-O2");
    sample
        .run("record --no-wakeups --sampling --snapshot-size 64K --trigger light -- ./split")
        .succeeds();
    let chains = sample.run("dump --samples --fields chain").succeeds().stdout;
    assert!(chains.contains("heavy") && sample.read("perf.data/data").len() < 1 << 20);
    assert!(sample.timeline("").instants.iter().any(|instant| instant.name == "trigger"));
}

#[test]
fn record_falls_back_with_a_notice_and_needs_no_perf() {
    let has_pt = std::path::Path::new("/sys/bus/event_source/devices/intel_pt").exists();
    let run = Sample::empty()
        .shell("own=$(command -v ptrace-rs); PATH=/nowhere $own record --no-wakeups -- /bin/true")
        .succeeds();
    assert_eq!(run.stderr.contains("sampling instead of tracing"), !has_pt);
}

#[test]
fn an_impossible_request_is_refused_before_anything_runs() {
    let sample = Sample::empty();
    sample
        .run("record --no-wakeups --frequency 99999999 -- touch ran")
        .fails(1, "perf_event_max_sample_rate");
    sample
        .run("record --no-wakeups --sampling --filter main -- touch ran")
        .fails(2, "cannot be used with");
    assert!(!sample.path("ran").exists());
}

#[test]
fn sampling_needs_no_privileges() {
    let paranoid = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    let sample = workload("-O2");
    let as_nobody = "$([ $EUID != 0 ] || echo setpriv --reuid=65534 --regid=65534 --clear-groups)";
    let run = sample.shell(&format!("chmod 777 .; cp $(command -v ptrace-rs) .; {as_nobody} ./ptrace-rs record --no-wakeups --sampling -- ./split"));
    if paranoid.trim().parse::<i32>().unwrap() > 2 {
        run.fails(1, "paranoid");
        assert!(std::env::var_os("CI").is_none(), "CI needs kernel.perf_event_paranoid <= 2");
    } else {
        run.succeeds();
        assert_split(&sample);
    }
}

/// As the dynamic linker's lazy binder does. Its callee keeps something else in rbx.
#[test]
fn a_frame_that_is_found_by_rbx_keeps_its_callers() {
    let sample = Sample::empty();
    let program = r#"
        __attribute__((noipa)) void spin(void) {
            for (volatile int i = 0; i < 30000000; i++) asm volatile("xor %%ebx, %%ebx" ::: "rbx");
        }
        asm(".type aligned, @function; aligned: .cfi_startproc;"
            "push %rbx; .cfi_adjust_cfa_offset 8; .cfi_rel_offset %rbx, 0;"
            "mov %rsp, %rbx; .cfi_def_cfa_register %rbx; and $-64, %rsp; sub $640, %rsp; call spin;"
            "mov %rbx, %rsp; .cfi_def_cfa_register %rsp; pop %rbx; .cfi_adjust_cfa_offset -8; ret;"
            ".cfi_endproc; .size aligned, . - aligned");
        void aligned(void);
        int main() { aligned(); }"#;
    sample.write("binder.c", program);
    sample.shell("gcc -O1 -o binder binder.c").succeeds();
    sample.run("record --sampling -F 5k --no-wakeups -- ./binder").succeeds();
    let chains = sample.run("dump --samples --fields chain").succeeds().stdout;
    let in_spin = Vec::from_iter(chains.lines().filter(|chain| chain.ends_with("spin")));
    assert!(
        !in_spin.is_empty() && in_spin.iter().all(|it| it.ends_with("main > aligned > spin")),
        "{chains}"
    );
}
