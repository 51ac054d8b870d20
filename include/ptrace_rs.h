/* Lets a C or C++ program ask ptrace-rs for a snapshot. Copy this file; there is nothing to link.
 *
 *     uint64_t start = ptrace_rs_now();
 *     handle(request);
 *     ptrace_rs_trigger_if_slower(start, 50000, request->id);
 *
 * Then run `ptrace-rs record --trigger . -- ./server`. The program checks the time itself, so a
 * fast request costs two clock readings and never meets the breakpoint.
 *
 * Needs GCC or Clang, and POSIX's clock_gettime (with -std=c99, define _POSIX_C_SOURCE=199309L).
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef PTRACE_RS_H
#define PTRACE_RS_H

#include <stdint.h>
#include <time.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The marker. It does nothing, and its arguments show on the timeline as arg0 and arg1. */
void ptrace_rs_trigger(uint64_t arg0, uint64_t arg1);

/* Being weak lets every source file define it, and stops the compiler from optimising calls. */
__attribute__((weak, noinline, used, visibility("default"))) void ptrace_rs_trigger(uint64_t arg0,
                                                                                    uint64_t arg1)
{
    __asm__ volatile("" : : "r"(arg0), "r"(arg1) : "memory");
}

/* In nanoseconds. */
static inline uint64_t ptrace_rs_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

/* Calls the marker with the elapsed nanoseconds and `tag`, if more than `limit_ns` have passed. */
static inline void ptrace_rs_trigger_if_slower(uint64_t start, uint64_t limit_ns, uint64_t tag)
{
    uint64_t elapsed = ptrace_rs_now() - start;

    if (elapsed > limit_ns)
        ptrace_rs_trigger(elapsed, tag);
}

#ifdef __cplusplus
}
#endif

#endif
