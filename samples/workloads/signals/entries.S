/* Functions whose first instruction raises a signal. */
#include "function.inc"

.macro call_and_return marker
    sub $8, %rsp
    .cfi_adjust_cfa_offset 8
    call \marker
    add $8, %rsp
    .cfi_adjust_cfa_offset -8
    ret
.endm

begin_function loads_at_entry
    mov (%rdi), %eax
    call_and_return mark_load_retried
end_function loads_at_entry

begin_function skips_at_entry
    ud2
    call_and_return mark_skipped
end_function skips_at_entry

begin_function abandoned_at_entry
    ud2
end_function abandoned_at_entry
