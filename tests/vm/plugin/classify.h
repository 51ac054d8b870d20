/* Tells what an x86-64 instruction does to the flow of control. */
#ifndef CLASSIFY_H
#define CLASSIFY_H

#include <stdbool.h>
#include <stdint.h>

enum kind {
    PLAIN,
    CONDITIONAL,
    DIRECT_JUMP,
    DIRECT_CALL,
    INDIRECT_CALL,
    RETURN,
    INDIRECT_JUMP,
    FAR_TRANSFER,
    INTERRUPT_RETURN,
    SOFTWARE_INTERRUPT,
    WRITE_CR3,
    PTWRITE
};

/* `code` holds the instruction and at least two more bytes. */
enum kind classify(const uint8_t *code);

struct ptwrite {
    unsigned source, bytes; /* the register's number, and how much of it is sent */
};

/* Knows only the form that takes a register. */
bool decode_ptwrite(const uint8_t *code, struct ptwrite *);

#endif
