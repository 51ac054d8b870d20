/* The registers and memory of the vCPU that is running. Only for use inside a callback that was
 * registered with READS_REGISTERS. */
#ifndef GUEST_H
#define GUEST_H

#include <stdint.h>

/* The sixteen general registers come first, numbered as in an instruction. */
enum guest_register {
    RSP = 4,
    RSI = 6,
    RIP = 16,
    CR3,
    REGISTER_COUNT
};

/* To be called when QEMU has made a vCPU. */
void guest_find_registers(void);

uint64_t guest_register(enum guest_register);
/* Zero if the address is not mapped. */
uint64_t guest_word(uint64_t address);

/* Resumes after the instruction that was about to run. `caller` is the return address of that
 * instruction's callback, from which QEMU works out the state that it has not yet stored. */
_Noreturn void guest_skip_instruction(unsigned size, void *caller);

#endif
