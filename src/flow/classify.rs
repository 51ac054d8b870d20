//! What an x86 instruction means to the walk.

use iced_x86::{Code, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::instructions::{Decoded, InstructionReader};
use super::terminator::Terminator;
use crate::image::is_kernel_address;
use crate::pt::Mode;

/// `None` for an instruction that a block runs through. `rest` is the code after it.
pub fn terminator(instruction: &Instruction, rest: &[u8], mode: Mode) -> Option<Terminator> {
    let is_far = || instruction.is_call_far() || instruction.is_call_far_indirect();
    Some(match (instruction.flow_control(), instruction.mnemonic()) {
        (FlowControl::Next, _) => return stack_note(instruction, rest, mode),
        (FlowControl::ConditionalBranch, _) => Terminator::Conditional,
        (_, Mnemonic::Jmp) if instruction.is_jmp_short_or_near() => Terminator::Jump,
        (_, Mnemonic::Jmp) => Terminator::IndirectJump,
        (_, Mnemonic::Call) if instruction.is_call_near() => Terminator::Call,
        (_, Mnemonic::Call) if is_far() => Terminator::FarCall,
        (_, Mnemonic::Call) => Terminator::IndirectCall,
        (_, Mnemonic::Ret) => Terminator::Return,
        (_, Mnemonic::Retf) => Terminator::FarReturn,
        (_, Mnemonic::Syscall | Mnemonic::Sysenter) => Terminator::SystemCall,
        (_, Mnemonic::Int) if instruction.immediate8() == 0x80 => Terminator::SystemCall,
        (_, Mnemonic::Int | Mnemonic::Int1 | Mnemonic::Int3) => Terminator::SoftwareInterrupt,
        (_, Mnemonic::Sysret | Mnemonic::Sysretq | Mnemonic::Sysexit | Mnemonic::Sysexitq) => {
            Terminator::SystemReturn
        }
        (_, Mnemonic::Iret | Mnemonic::Iretd | Mnemonic::Iretq | Mnemonic::Uiret) => {
            Terminator::InterruptReturn
        }
        (_, Mnemonic::Erets | Mnemonic::Eretu) => Terminator::InterruptReturn,
        (_, Mnemonic::Vmlaunch | Mnemonic::Vmresume) => Terminator::VmEntry,
        _ => return None,
    })
}

/// The instructions that are no branches, but that the stack or a packet may depend on.
fn stack_note(instruction: &Instruction, rest: &[u8], mode: Mode) -> Option<Terminator> {
    match instruction.code() {
        Code::Mov_cr_r64 | Code::Mov_cr_r32 if instruction.op0_register() == Register::CR3 => {
            Some(Terminator::WriteCr3)
        }
        Code::Ptwrite_rm32 | Code::Ptwrite_rm64 => Some(Terminator::WriteValue),
        // The kernel changes stacks at every entry, and its threads are followed by other means.
        _ if is_kernel_address(instruction.ip()) => None,
        Code::Mov_r64_rm64 | Code::Mov_rm64_r64 | Code::Mov_r32_rm32 | Code::Mov_rm32_r32 => {
            (is_stack_pointer(instruction.op0_register())
                && switches_stacks(instruction, rest, mode))
            .then_some(Terminator::LoadStack)
        }
        // OCaml links a handler in with `lea r11, [handler]; push r11; push [r14+n]`,
        // and out with `pop [r14+n]; add rsp, 8`.
        Code::Lea_r64_m
            if instruction.op0_register() == Register::R11
                && instruction.is_ip_rel_memory_operand() =>
        {
            rest.starts_with(&[0x41, 0x53, 0x41, 0xff, 0x76]).then_some(Terminator::PushHandler)
        }
        Code::Pop_rm64 if instruction.memory_base() == Register::R14 => {
            rest.starts_with(&[0x48, 0x83, 0xc4, 0x08]).then_some(Terminator::PopHandler)
        }
        _ => None,
    }
}

/// `perf_emulate_ptwrite` jumps over a signature. Then it shifts a value out bit by bit, each time
/// with a `jc` to the next instruction, or in the markers of `ptrace_rs.h` over a `nop`.
pub fn emulates_write(terminator: Terminator, branch: &Instruction, rest: &[u8]) -> bool {
    match terminator {
        Terminator::Jump => rest.starts_with(b"\x0f\x0bperf,ptwrite  "),
        Terminator::Conditional => {
            let skipped = || branch.near_branch_target().wrapping_sub(branch.next_ip());
            branch.mnemonic() == Mnemonic::Jb
                && matches!((skipped(), rest), (0, _) | (1, [0x90, ..]))
        }
        _ => false,
    }
}

fn is_stack_pointer(register: Register) -> bool {
    matches!(register, Register::RSP | Register::ESP)
}

/// Tells a move to another stack from the moves that `alloca` and epilogues make within one.
fn switches_stacks(load: &Instruction, rest: &[u8], mode: Mode) -> bool {
    use Register::{EBP, EBX, R12, R13, R14, R15, RBP, RBX};
    const LOOK_AHEAD: usize = 32;
    if load.op1_kind() == OpKind::Memory {
        return !is_stack_pointer(load.memory_base()) && !matches!(load.memory_base(), RBP | EBP);
    }
    if matches!(load.op1_register(), RBP | EBP | RBX | EBX | R12 | R13 | R14 | R15) {
        return false;
    }
    for Decoded { instruction: next, .. } in
        InstructionReader::new(rest, load.next_ip(), mode).take(LOOK_AHEAD)
    {
        let restores = matches!(next.mnemonic(), Mnemonic::Mov | Mnemonic::Lea)
            && is_stack_pointer(next.op0_register());
        match next.flow_control() {
            FlowControl::Return | FlowControl::IndirectBranch => return true,
            FlowControl::Next if !restores && next.mnemonic() != Mnemonic::Leave => {}
            _ => return false,
        }
    }
    false
}

/// In a frame that is both realigned and of variable size, LLVM keeps saved stack pointers in slots
/// based on RBX. Such a function opens by setting up RBP.
pub fn ends_alloca_scope(load: &Instruction, function: &[u8]) -> bool {
    const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
    let prologue = function.strip_prefix(&ENDBR64).unwrap_or(function);
    load.memory_base() == Register::RBX && prologue.starts_with(&[0x55, 0x48, 0x89, 0xe5])
}

/// What a callee's first instruction does to the return address that was just pushed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReturnAddress {
    Kept,
    Replaced,
    Dropped,
}

impl ReturnAddress {
    pub fn after(first: &Instruction) -> Self {
        let offset = (is_stack_pointer(first.memory_base())
            && first.memory_index() == Register::None)
            .then(|| first.memory_displacement64());
        match (first.mnemonic(), offset) {
            (Mnemonic::Mov, Some(0)) if first.op0_kind() == OpKind::Memory => Self::Replaced,
            (Mnemonic::Lea, Some(4 | 8)) if is_stack_pointer(first.op0_register()) => Self::Dropped,
            _ => Self::Kept,
        }
    }
}

/// Whether a system call that follows these bytes is `sigreturn`: they load its number into EAX.
pub fn selects_signal_return(before: &[u8], mode: Mode) -> bool {
    match mode {
        Mode::Bits64 => matches!(before, [.., 0xb8 | 0xc0, 15, 0, 0, 0]),
        _ => matches!(before, [.., 0xb8, 119 | 173, 0, 0, 0]),
    }
}
