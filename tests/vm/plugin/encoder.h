/* Turns one CPU's branches into Intel PT packets. */
#ifndef ENCODER_H
#define ENCODER_H

#include <stdbool.h>
#include <stdint.h>

#include "output.h"

enum {
    RETURN_STACK_DEPTH = 64,
    MAX_DEFERRED_TIPS = 4
};

struct encoder {
    struct output output;
    struct pt_control *control;
    bool in_context; /* the SDM's PacketEn: the running code is being traced */
    bool mode_known; /* a MODE.Exec has been sent since the last start or PSB */
    uint64_t cr3;

    uint64_t last_ip;
    bool last_ip_known;
    uint64_t tnt_bits;
    unsigned tnt_count;
    uint64_t tnt_time; /* of the first pending branch */
    uint64_t deferred_tips[MAX_DEFERRED_TIPS];
    unsigned deferred_count;
    uint64_t returns[RETURN_STACK_DEPTH];
    unsigned return_top, return_count;

    uint64_t now; /* in TSC ticks */
    uint64_t next_mtc;
    uint64_t cycles_reported;

    uint64_t bytes_since_psb, bytes_since_overflow;
    uint64_t lost_until; /* while non-zero, an overflow is dropping everything */
};

/* IA32_RTIT_CTL.TraceEn has just been set, or cleared. */
void encoder_start(struct encoder *, uint64_t now, uint64_t ip);
void encoder_stop(struct encoder *, uint64_t ip);

/* Moves the clock forward. The events below happen at the time last given. */
void encoder_advance(struct encoder *, uint64_t now);

void encoder_not_taken(struct encoder *);
void encoder_taken(struct encoder *, uint64_t target);
void encoder_direct(struct encoder *, uint64_t target);
/* Notes the return address only: encoder_direct or encoder_indirect follows. */
void encoder_call(struct encoder *, uint64_t return_address);
void encoder_return(struct encoder *, uint64_t target);
void encoder_indirect(struct encoder *, uint64_t target);
void encoder_far_transfer(struct encoder *, uint64_t target);
void encoder_interrupt(struct encoder *, uint64_t from, uint64_t handler);
void encoder_ptwrite(struct encoder *, uint64_t ip, uint64_t value, unsigned bytes);
void encoder_set_cr3(struct encoder *, uint64_t cr3);

/* Called between instructions, where a PSB+ or the end of an overflow can go. */
void encoder_boundary(struct encoder *, uint64_t ip);

/* Whether an instruction that retires now can be recovered from the ring. */
bool encoder_is_recording(const struct encoder *);

#endif
