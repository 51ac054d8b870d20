//! What current kernels do on the way into a function, and into the kernel itself.

use crate::support::Sample;

fn kernel_only(kernel: &str, script: &str) -> Sample {
    Sample::build_with_kernel(
        "main: ret",
        kernel,
        &format!("psb; pge top; {script}; fup @end; pgd"),
    )
}

#[test]
fn the_padding_before_a_function_is_no_call_of_its_own() {
    let kernel = "
        top: call __pfx_work+1; call rax
        @end: hlt
        __pfx_work: int3; sar qword ptr gs:[0x1000], 5
        work: jmp __pfx_tail
        __pfx_tail: nop
        tail: ret
        __cfi_checked: endbr64; sub r10d, 0x1234; je checked; ud2
        checked: ret";
    let sample = kernel_only(kernel, "tnt 1; tip __cfi_checked; tnt 11");
    assert_eq!(sample.outline(), "top?(work tail^ checked) [untraced]");
    sample.run("report --strict").succeeds();
}

const MODULE: &str = ".section .module, \"ax\"\n unrelated: ret";

#[test]
fn a_nameless_its_thunk_leads_to_the_real_callee() {
    let kernel = format!(
        "top: call @first; call outer\n @end: hlt\n outer: jmp @second\n handler: ret\n {MODULE}
        .section .nameless, \"ax\"; .fill 32, 1, 0xcc\n @first: jmp rax; int3\n @second: jmp r11; int3"
    );
    let sample = kernel_only(&kernel, "tip handler; tnt 1; tip handler; tnt 1");
    assert_eq!(sample.outline(), "top?(handler outer handler^) [untraced]");
    sample.run("report --strict").succeeds();
}

#[test]
fn a_thunk_that_is_not_in_kcore_is_presumed_and_flagged() {
    let kernel = |target| format!("top: call {target}\n @end: hlt\n handler: ret\n {MODULE}");
    let sample = kernel_only(&kernel("0xffffffffc0000020"), "tip handler; tnt 1");
    assert_eq!(sample.outline(), "top?(handler) [untraced]");
    sample.run("report --strict").fails(3, "presumed to be ITS thunks");
    // No thunk lies in the lower half of a cache line.
    let sample = kernel_only(&kernel("0xffffffffc0000040"), "tip handler; tnt 1");
    sample.run("report --strict").fails(3, "not in kcore ran");
}

#[test]
fn other_nameless_code_is_not_named_after_the_module_before_it() {
    let kernel = format!(
        "top: call @code\n @end: hlt\n {MODULE}\n .section .nameless, \"ax\"\n @code: nop; ret"
    );
    assert_eq!(
        kernel_only(&kernel, "tnt 1").outline(),
        "top?(kernel+0xffffffffc0004000) [untraced]"
    );
}

const FRED: &str = "
    asm_fred_entrypoint_user: call fred_entry_from_user
    @exit: .byte 0xf3, 0x0f, 0x01, 0xca
    fred_entry_from_user: jz do_syscall_64
    @dispatch: jmp rax
    fred_hwexc: jz exc_page_fault; jmp exc_invalid_op
    fred_exc_nmi: jmp exc_nmi
    exc_page_fault: ret
    exc_invalid_op: ret
    exc_nmi: ret
    common_interrupt: ret
    do_syscall_64: ret";
const USER: &str = "main: nop\n @stopped: syscall\n @after: nop\n @end: hlt";

/// The context that the kernel's first frames are in.
fn fred_context(script: &str) -> String {
    let sample = Sample::build_with_kernel(USER, FRED, &format!("{script}; fup @end; pgd"));
    sample.run("report --strict").succeeds();
    let outline = sample.outline();
    outline.strip_prefix("main?(").unwrap().split('(').next().unwrap().into()
}

#[test]
fn with_fred_the_handler_says_what_kind_of_event_it_was() {
    for (dispatch, context) in [
        ("tnt 0; tip fred_hwexc; tnt 11", "[fault]"),
        ("tnt 001; tip fred_hwexc", "[fault]"),
        ("tnt 0; psb @dispatch; tip fred_hwexc; tnt 1; tip @exit", "[fault]"),
        ("tnt 0; tip fred_exc_nmi; tnt 1", "[interrupt]"),
        ("tnt 0; tip common_interrupt; tnt 1", "[interrupt]"),
        ("tnt 11", "[system call]"),
    ] {
        let script = format!(
            "psb; pge main; fup @stopped; tip asm_fred_entrypoint_user; {dispatch}; tip @after"
        );
        assert_eq!(fred_context(&script), context, "{dispatch}");
    }
}

#[test]
fn with_fred_a_trace_may_begin_within_a_system_call() {
    assert_eq!(fred_context("psb do_syscall_64; tip @exit; tip @after"), "[system call]");
    assert_eq!(fred_context("psb common_interrupt; tip @exit; tip @after+1"), "[interrupt]");
}
