/* Brackets for an assembly function, which give it a sized symbol and unwind information. */
.macro begin_function name
    .text
    .globl \name
    .type \name, @function
    .p2align 4
\name:
    .cfi_startproc
.endm

.macro end_function name
    .cfi_endproc
    .size \name, . - \name
.endm

.section .note.GNU-stack, "", @progbits
