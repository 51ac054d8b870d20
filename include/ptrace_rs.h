/* Lets a C or C++ program mark its requests in an Intel PT trace, and ask ptrace-rs for a snapshot.
 * Copy this file; there is nothing to link.
 *
 *     ptrace_rs_begin("checkout", request->id);
 *     ...
 *     ptrace_rs_end("checkout", request->id);    on this thread or another
 *
 * Then record as usual, and run `ptrace-rs explain checkout`. To ask for a snapshot:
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

#if defined(__x86_64__) && defined(__linux__) && !defined(PTRACE_RS_NO_MARKERS)
#define PTRACE_RS_HAS_MARKERS_
#include <cpuid.h>
#endif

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

/* A name is a string literal, of which 127 bytes count. An id is any 64 bits that no other request
 * of that name has at the time. */
#define ptrace_rs_begin(name, id) PTRACE_RS_MARK_(0, name, id)
#define ptrace_rs_end(name, id) PTRACE_RS_MARK_(1, name, id)
/* A moment. It belongs to the requests with that id, whatever their names. */
#define ptrace_rs_instant(name, id) PTRACE_RS_MARK_(2, name, id)
/* Optional: where a thread puts a request aside, and where a thread takes it up. */
#define ptrace_rs_suspend(name, id) PTRACE_RS_MARK_(3, name, id)
#define ptrace_rs_resume(name, id) PTRACE_RS_MARK_(4, name, id)

#ifndef PTRACE_RS_HAS_MARKERS_
#define PTRACE_RS_MARK_(kind, name, id) ((void)("" name), (void)(id))
#else
#define PTRACE_RS_MARK_(kind, name, id)                                                            \
    ptrace_rs_mark((uint64_t)(uintptr_t)("" name) +                                                \
                       (UINT64_C(0x5a) << 57 | (uint64_t)(kind) << 54 |                            \
                        (uint64_t)(sizeof(name) > 128 ? 127 : sizeof(name) - 1) << 47),            \
                   (id))

#define PTRACE_RS_SHARED_ __attribute__((weak, noinline, visibility("hidden")))

PTRACE_RS_SHARED_ void ptrace_rs_emulate_ptwrite(uint64_t value);
PTRACE_RS_SHARED_ void ptrace_rs_mark_slowly(uint64_t header, uint64_t id);
PTRACE_RS_SHARED_ void ptrace_rs_mark(uint64_t header, uint64_t id);

/* 1 with PTWRITE, -1 without, and 0 until the first marker. */
extern __attribute__((visibility("hidden"))) int ptrace_rs_has_ptwrite;
__attribute__((weak)) int ptrace_rs_has_ptwrite;

/* As perf reads it: a jump over a signature, and then a branch for each bit. Without the nop, an
 * emulator could not tell the branch's two ways apart. */
void ptrace_rs_emulate_ptwrite(uint64_t value)
{
    __asm__ volatile(".byte 0xeb, 16, 0x0f, 0x0b\n"
                     ".ascii \"perf,ptwrite  \"\n"
                     ".rept 64\n"
                     ".byte 0x48, 0xd1, 0xe0, 0x72, 1, 0x90\n" /* shl rax, 1; jc over a nop */
                     ".endr"
                     : "+a"(value)
                     :
                     : "cc");
}

/* Not libc's functions, whose headers would bring their names into the program. */
static inline long ptrace_rs_syscall_(long number, long first, long second, long third)
{
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third)
                     : "rcx", "r11", "memory");
    return number;
}

static inline int ptrace_rs_detect_ptwrite_(void)
{
    const long read_call = 0, open_call = 2, close_call = 3, close_on_exec = 02000000;
    const char *path = "/sys/bus/event_source/devices/intel_pt/caps/ptwrite";
    unsigned eax, ebx, ecx, edx;
    char digit = '0';
    long file;

    if (__get_cpuid_count(0x14, 0, &eax, &ebx, &ecx, &edx) && ebx >> 4 & 1)
        return 1;
    /* An emulator may show Intel PT to its guest's kernel alone. */
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx >> 31))
        return -1;
    file = ptrace_rs_syscall_(open_call, (long)path, close_on_exec, 0);
    if (file >= 0) {
        ptrace_rs_syscall_(read_call, file, (long)&digit, 1);
        ptrace_rs_syscall_(close_call, file, 0, 0);
    }
    return digit == '1' ? 1 : -1;
}

void ptrace_rs_mark_slowly(uint64_t header, uint64_t id)
{
    if (__atomic_load_n(&ptrace_rs_has_ptwrite, __ATOMIC_RELAXED) == 0) {
        __atomic_store_n(&ptrace_rs_has_ptwrite, ptrace_rs_detect_ptwrite_(), __ATOMIC_RELAXED);
        ptrace_rs_mark(header, id);
        return;
    }
    ptrace_rs_emulate_ptwrite(header);
    ptrace_rs_emulate_ptwrite(id);
}

/* A function of its own, since the decoder counts instructions from one call to the next. */
void ptrace_rs_mark(uint64_t header, uint64_t id)
{
    if (__builtin_expect(__atomic_load_n(&ptrace_rs_has_ptwrite, __ATOMIC_RELAXED) > 0, 1))
        __asm__ volatile("ptwrite %0; ptwrite %1" : : "r"(header), "r"(id));
    else
        ptrace_rs_mark_slowly(header, id);
}
#endif

#ifdef __cplusplus
}
#endif

#endif
