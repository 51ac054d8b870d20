/* Two hand-written switches: void switch_by_X(void **save_stack, void **load_stack). */
#include "function.inc"

/* Leaves the other fiber's resume address on top of the stack. */
.macro exchange_stacks
    .irp register, rbx, rbp, r12, r13, r14, r15
    push %\register
    .cfi_adjust_cfa_offset 8
    .endr
    mov %rsp, (%rdi)
    mov (%rsi), %rsp
    .irp register, r15, r14, r13, r12, rbp, rbx
    pop %\register
    .cfi_adjust_cfa_offset -8
    .endr
.endm

begin_function switch_by_ret
    exchange_stacks
    ret
end_function switch_by_ret

begin_function switch_by_jmp
    exchange_stacks
    pop %rax
    .cfi_adjust_cfa_offset -8
    .cfi_register rip, rax
    jmp *%rax
end_function switch_by_jmp
