//! KVM guests within a host's trace.

use crate::support::{START_TIME, Sample};

/// The guest runs at the address of `host_only`, which the host itself never calls.
const HOST: &str = "
    run: call enter
    @handle: call handle_exit; jnz run
    @end: hlt
    enter: vmresume
    @exit: ret
    handle_exit: ret
    host_only: call host_leaf; jnz host_only
    host_leaf: ret";
const IN_GUEST: &str = "tip host_only; tnt 1111";
const EXIT: &str = "fup host_only; host; tip @exit";
const ROUND: &str = "enter([guest]) handle_exit";

fn host(script: &str) -> Sample {
    Sample::build_with_kernel("main: ret", HOST, &format!("{script}; fup @end; pgd"))
}

/// When the first `[guest]` began and ended.
fn guest_times(sample: &Sample) -> [u64; 2] {
    let (slices, _) = sample.slices();
    let guest = slices.iter().find(|slice| &*slice.name == "[guest]").unwrap();
    [guest.start, guest.end].map(|time| time - START_TIME)
}

#[test]
fn a_guests_code_is_a_context_and_the_hosts_stack_outlasts_it() {
    // The second time, the guest runs user code, which is not traced.
    let sample = host(&format!(
        "psb; pge run; guest; {IN_GUEST}; guest; {EXIT}; tnt 111; guest; pgd; host; pge @exit; tnt 110"
    ));
    assert_eq!(sample.outline(), format!("run?({ROUND} {ROUND}) [untraced]"));
    sample.run("report --strict --stats stats.json").succeeds().says("of guests");
    let ledger = &sample.json("stats.json")["ledger"];
    assert!(ledger["bytes"]["guest"].as_u64() > Some(0));
    assert_eq!(ledger["threads"][0]["time_ns"]["guest"], 900);
}

#[test]
fn a_guest_that_is_entered_untraced_is_one_slice() {
    let sample = host("psb; pge run; pgd; guest; psb; host; pge @exit; tip @handle; tnt 10");
    assert_eq!(sample.outline(), format!("run?({ROUND}) [untraced]"));
    sample.run("report --strict").succeeds();
}

#[test]
fn a_guests_tsc_is_not_the_hosts() {
    for offset in ["-900000", "77000000000000"] {
        let sample = host(&format!(
            "setup mtc=1 stamps=0; psb; pge run; at 1000; guest {offset}; {IN_GUEST}; psb host_only; wait 5000
            tnt 11; psb host_only; tsc; at 9000; {EXIT}; tip @handle; psb @handle; tnt 10"
        ));
        assert_eq!(sample.outline(), format!("run?({ROUND}) [untraced]"));
        assert_eq!(guest_times(&sample), [1000, 9200]);
        sample.run("report --strict").succeeds().says("covering 9.4 us");
        sample.run("report --strict --time 0.001005,0.001006").succeeds();
    }
}

#[test]
fn a_snapshot_may_begin_within_a_guest() {
    for later_psb in ["", "psb @handle;"] {
        let script = format!(
            "setup mtc=1 stamps=0; guest 5000000000; forget; at 1000; psb host_only; tnt 11; psb host_only
            at 9000; {EXIT}; tip @handle; {later_psb} tnt 10; fup @end; pgd; snapshot"
        );
        let sample = Sample::build_with_kernel("main: ret", HOST, &script);
        assert_eq!(sample.outline(), "run?(enter?([guest]) handle_exit) [untraced]");
        // A nanosecond is set aside for the frames that were not seen entered.
        assert_eq!(guest_times(&sample), [1001, 9200]);
        sample.run("report --strict").succeeds();
    }
}

#[test]
fn an_overflow_never_makes_host_calls_out_of_a_guests_trace() {
    for lost in ["guest; tip host_only; ovf", "ovf"] {
        let sample = host(&format!(
            "psb; pge run; {lost}; fup host_only; tnt 1111; {EXIT}; tip @handle; tnt 10"
        ));
        let (outline, (_, stats)) = (sample.outline(), sample.slices());
        assert!(!outline.contains("host_") && outline.contains("handle_exit"), "{outline}");
        assert_eq!((stats.overflows, stats.errors), (1, 0));
    }
}

#[test]
fn a_guest_belongs_to_the_thread_that_entered_it() {
    let sample = host(&format!(
        "cpu 0; in; psb; pge run; guest -500000; {IN_GUEST}; psb host_only; {EXIT}; tip @handle; tnt 10"
    ));
    let (slices, _) = sample.slices();
    assert_eq!(slices.iter().find(|slice| &*slice.name == "[guest]").unwrap().tid, 100);
    sample.run("report --strict").succeeds();
}
