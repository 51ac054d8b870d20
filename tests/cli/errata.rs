//! Flaws in CPUs' traces, as Intel's errata describe them.

use crate::support::Sample;

const CALLS: &str = "main: call f\n @back: call g; syscall\n f: ret\n g: ret";

#[track_caller]
fn assert_whole(sample: &Sample, outline: &str) {
    assert_eq!(sample.outline(), outline);
    sample.run("report --strict").succeeds();
}

#[test]
fn bdm70_names_a_place_while_tracing_is_off_on_any_model() {
    for model in ["6,61,4", "6,92,0", "18,1,0", "6,255,0", "unknown"] {
        let script = format!("model {model}; psb g; cbr 20; pge main; tnt 11; pgd");
        let sample = Sample::build(CALLS, &script);
        assert_whole(&sample, "main?(f g)");
        sample.run("decode --verify").succeeds();
    }
}

#[test]
fn the_address_after_bdm70s_may_be_compressed_against_it() {
    let sample = Sample::build(CALLS, "psb g; bytes 0x31 0x00 0x10; tnt 11; pgd");
    assert_whole(&sample, "main?(f g)");
}

#[test]
fn bdm64_gives_the_branch_before_an_abort_a_wrong_target() {
    let code = "
        main: xbegin @fallback
        jz @taken; call rax
        @taken: nop
        @fallback: call g; syscall
        g: ret";
    let script = "psb; pge main; tsx begin; fup main; tnt 0; tsx abort; fup @taken; tip @fallback; tnt 1; pgd";
    assert_whole(&Sample::build(code, &format!("model 6,61,4; {script}")), "main?(g)");
    Sample::build(code, &format!("model 6,78,3; {script}"))
        .run("report --strict")
        .fails(3, "1 decode error");
}

#[test]
fn skd022_gives_a_vm_entry_that_stops_the_trace_a_fup() {
    let kernel = "run: nop\n @entry: vmresume\n @exit: call handle\n @end: hlt\n handle: ret";
    let decode = |model: &str| {
        let script = format!(
            "model {model}; psb; pge run; fup @entry; pgd; pge @exit; tnt 1; fup @end; pgd"
        );
        let sample = Sample::build_with_kernel("main: ret", kernel, &script);
        (sample.outline(), sample.slices().1.instructions)
    };
    for model in ["6,78,3", "18,1,0"] {
        assert_eq!(decode(model), ("run?([guest] handle) [untraced]".into(), 4));
    }
    // Without the erratum, the FUP says that the entry did not run.
    assert_eq!(decode("6,61,4").1, 3);
}

#[test]
fn apl12_puts_a_fup_after_an_overflow_although_tracing_is_off() {
    for restart in ["pge @back", "psb; pge @back"] {
        let errors = |model: &str| {
            let script =
                format!("model {model}; psb; pge main; tnt 1; ovf; fup f; {restart}; tnt 1; pgd");
            let (_, stats) = Sample::build(CALLS, &script).slices();
            (stats.overflows, stats.errors, stats.calls)
        };
        assert_eq!(errors("6,92,9"), (1, 0, 2));
        assert_eq!(errors("6,78,3").1, 1);
    }
}
