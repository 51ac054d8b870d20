//! Puts values into the trace: with PTWRITE, or else with perf's emulation of it.

use std::arch::asm;
use std::arch::x86_64::__cpuid_count;
use std::sync::atomic::{AtomicI8, Ordering::Relaxed};

/// 1 with PTWRITE, -1 without, and 0 until the first marker.
static HAS_PTWRITE: AtomicI8 = AtomicI8::new(0);

/// A function of its own, since the decoder counts instructions from one call to the next.
#[inline(never)]
pub fn mark(header: u64, id: u64) {
    if HAS_PTWRITE.load(Relaxed) <= 0 {
        return mark_slowly(header, id);
    }
    // SAFETY: the CPU has the instruction, which only reads its operand.
    unsafe {
        asm!("ptwrite {}", "ptwrite {}", in(reg) header, in(reg) id, options(nostack, preserves_flags));
    }
}

#[cold]
#[inline(never)]
fn mark_slowly(header: u64, id: u64) {
    if HAS_PTWRITE.load(Relaxed) == 0 {
        HAS_PTWRITE.store(if detect_ptwrite() { 1 } else { -1 }, Relaxed);
        return mark(header, id);
    }
    emulate_ptwrite(header);
    emulate_ptwrite(id);
}

/// As perf reads it: a jump over a signature, and then a branch for each bit. Without the `nop`, an
/// emulator could not tell the branch's two ways apart.
#[inline(never)]
fn emulate_ptwrite(value: u64) {
    // SAFETY: it changes only RAX and the flags, and its jumps stay within it.
    unsafe {
        asm!(
            ".byte 0xeb, 16, 0x0f, 0x0b",
            ".ascii \"perf,ptwrite  \"",
            ".rept 64",
            ".byte 0x48, 0xd1, 0xe0, 0x72, 1, 0x90", // shl rax, 1; jc over a nop
            ".endr",
            inout("rax") value => _,
            options(nostack),
        );
    }
}

#[allow(unused_unsafe)] // Newer compilers know that CPUID is safe.
fn detect_ptwrite() -> bool {
    // SAFETY: every x86-64 CPU has CPUID.
    let cpuid = |leaf| unsafe { __cpuid_count(leaf, 0) };
    // An emulator may show Intel PT to its guest's kernel alone.
    let asks_kernel = || std::fs::read("/sys/bus/event_source/devices/intel_pt/caps/ptwrite");
    (cpuid(0).eax >= 0x14 && cpuid(0x14).ebx >> 4 & 1 != 0)
        || (cpuid(1).ecx >> 31 != 0 && asks_kernel().is_ok_and(|text| text.starts_with(b"1")))
}
