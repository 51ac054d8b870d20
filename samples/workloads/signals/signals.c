/* Every way into and out of a signal handler. A handler nests under the function it interrupts. */
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "marker.h"

enum {
    ROUNDS = 20,
    PAGE_SIZE = 4096,
    UD2_SIZE = 2
};

static char alternate_stack[1 << 16];
static sigjmp_buf escape_point;
static int *guarded_page;
static volatile sig_atomic_t alarm_rang;

MARKER(mark_in_inner)
MARKER(mark_outer_resumed)
MARKER(mark_after_nested)
MARKER(mark_on_alternate_stack)
MARKER(mark_after_alternate)
MARKER(mark_before_escape)
MARKER(mark_escaped)
MARKER(mark_in_fault)
MARKER(mark_load_retried)
MARKER(mark_in_trap)
MARKER(mark_after_trap)
MARKER(mark_in_skip)
MARKER(mark_skipped)
MARKER(mark_in_redirect)
MARKER(mark_in_substitute)
MARKER(mark_after_redirect)
MARKER(mark_in_alarm)
MARKER(mark_after_alarm)

/* In entries.S: functions whose first instruction raises a signal. */
void loads_at_entry(const int *address);
void skips_at_entry(void);
void abandoned_at_entry(void);

#define HANDLER(name) FRAME void name(int number, siginfo_t *info, void *context)

static void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};

    REQUIRE(sigaction(number, &action, NULL) == 0);
}

static greg_t *saved_rip(ucontext_t *context) { return &context->uc_mcontext.gregs[REG_RIP]; }

HANDLER(on_inner) { mark_in_inner(); }

HANDLER(on_outer)
{
    raise(SIGUSR2);
    mark_outer_resumed();
}

FRAME void run_nested(void)
{
    handle(SIGUSR1, on_outer, 0);
    handle(SIGUSR2, on_inner, 0);
    raise(SIGUSR1);
    mark_after_nested();
}

HANDLER(on_alternate)
{
    stack_t stack;

    REQUIRE(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_ONSTACK);
    mark_on_alternate_stack();
}

FRAME void run_alternate(void)
{
    sigaltstack(&(stack_t){.ss_sp = alternate_stack, .ss_size = sizeof alternate_stack}, NULL);
    handle(SIGUSR1, on_alternate, SA_ONSTACK);
    raise(SIGUSR1);
    mark_after_alternate();
}

HANDLER(on_escape)
{
    mark_before_escape();
    siglongjmp(escape_point, 1);
}

FRAME void provoke_escape(void) { raise(SIGUSR1); }

FRAME void run_escape(void)
{
    handle(SIGUSR1, on_escape, 0);
    if (!sigsetjmp(escape_point, 1))
        provoke_escape();
    mark_escaped();
}

HANDLER(on_fault)
{
    mark_in_fault();
    mprotect(guarded_page, PAGE_SIZE, PROT_READ);
}

/* The function's first byte is reached twice, but it is called once. */
FRAME void run_fault(void)
{
    handle(SIGSEGV, on_fault, SA_RESETHAND);
    guarded_page = mmap(NULL, PAGE_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    loads_at_entry(guarded_page);
    munmap(guarded_page, PAGE_SIZE);
}

HANDLER(on_trap) { mark_in_trap(); }

FRAME void run_trap(void)
{
    handle(SIGTRAP, on_trap, 0);
    __asm__ volatile("int3");
    mark_after_trap();
}

HANDLER(on_skip)
{
    mark_in_skip();
    *saved_rip(context) += UD2_SIZE;
}

FRAME void run_skip(void)
{
    handle(SIGILL, on_skip, 0);
    skips_at_entry();
}

FRAME void substitute(void) { mark_in_substitute(); }

/* `substitute` takes the interrupted function's place, and returns to its caller. */
HANDLER(on_redirect)
{
    mark_in_redirect();
    *saved_rip(context) = (greg_t)substitute;
}

FRAME void run_redirect(void)
{
    handle(SIGILL, on_redirect, 0);
    abandoned_at_entry();
    mark_after_redirect();
}

HANDLER(on_alarm)
{
    mark_in_alarm();
    alarm_rang = 1;
}

FRAME void run_alarm(void)
{
    handle(SIGALRM, on_alarm, 0);
    alarm_rang = 0;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 10}, NULL);
    while (!alarm_rang)
        continue;
    mark_after_alarm();
}

int main(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        run_nested();
        run_alternate();
        run_escape();
        run_fault();
        run_trap();
        run_skip();
        run_redirect();
        run_alarm();
    }
    return 0;
}
