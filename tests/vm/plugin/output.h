/* Writes one CPU's trace to guest memory, through ToPA tables or into a single range. */
#ifndef OUTPUT_H
#define OUTPUT_H

#include <stdbool.h>
#include <stdint.h>

#include "control.h"

struct guest_ram {
    uint8_t *bytes;
    uint64_t size;
};

struct output {
    struct guest_ram ram;
    struct pt_control *control;
    bool uses_topa;
    uint64_t table, index, entry;  /* the current ToPA entry, and where it is */
    uint64_t region, size, offset; /* the next byte goes to region + offset */
};

/* These two load and store the output registers, which are stale in between. */
void output_start(struct output *);
void output_stop(struct output *);

/* The manual's TriggerEn: tracing is on, and has neither stopped nor met an error. */
bool output_is_open(const struct output *);
/* Sets STATUS_STOPPED or STATUS_ERROR. Nothing is written until the driver clears it. */
void output_close(struct output *, uint64_t reason);

void output_put(struct output *, uint8_t byte);

#endif
