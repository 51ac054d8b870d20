/* Many fibers that run the same code, under three kinds of switch, and longjmp between two stacks.
 *
 * Every fiber parks at one address, so nothing at a switch says which fiber it resumes. The 18
 * markers mark_{ucontext,ret,jmp}_{oak,elm}_{1,2,3} run straight after it: only the later returns,
 * through 1 to 3 frames of `descend` into an entry function, decide their stacks. Every other
 * marker follows from what came before it. */
#include <pthread.h>
#include <setjmp.h>
#include <ucontext.h>

#include "marker.h"

enum {
    ENTRIES = 2,
    DEPTHS = 3,
    COPIES = 4,
    FIBERS = ENTRIES * DEPTHS * COPIES,
    PASSES = 4, /* on each of two threads, after the pass that starts the fibers */
    JUMPS = 30,
    STACK_WORDS = 4096,
    SAVED_REGISTERS = 6
};

typedef void routine(void);

union context {
    ucontext_t ucontext;
    void **stack_pointer;
};

struct fiber {
    _Alignas(16) void *stack[STACK_WORDS];
    union context context;
    int depth;
    routine *resumed;
};

struct mechanism {
    void (*prepare)(struct fiber *, routine *entry);
    void (*swap)(union context *save, union context *load);
    routine *back_on_main, *back_on_worker, *resumed[ENTRIES][DEPTHS];
};

static const struct mechanism *mechanism;
static struct fiber fibers[FIBERS], *running;
static union context scheduler;
static jmp_buf main_point, coroutine_point;

MARKER(mark_oak_unwound)
MARKER(mark_elm_unwound)
MARKER(mark_coroutine_resumed)
MARKER(mark_main_resumed)
MARKER(mark_finished)

void switch_by_ret(union context *save, union context *load);
void switch_by_jmp(union context *save, union context *load);

FRAME void switch_by_ucontext(union context *save, union context *load)
{
    swapcontext(&save->ucontext, &load->ucontext);
}

static void prepare_ucontext(struct fiber *fiber, routine *entry)
{
    ucontext_t *context = &fiber->context.ucontext;

    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = sizeof fiber->stack};
    makecontext(context, entry, 0);
}

/* Lays out the stack as a switch leaves it, with `entry` for the resume address. */
static void prepare_stack(struct fiber *fiber, routine *entry)
{
    void **top = fiber->stack + STACK_WORDS;

    *--top = NULL;
    *--top = entry;
    fiber->context.stack_pointer = top - SAVED_REGISTERS;
}

#define MECHANISM(kind, prepare)                                                                   \
    MARKER(mark_##kind##_on_main)                                                                  \
    MARKER(mark_##kind##_on_worker)                                                                \
    MARKER(mark_##kind##_oak_1)                                                                    \
    MARKER(mark_##kind##_oak_2)                                                                    \
    MARKER(mark_##kind##_oak_3)                                                                    \
    MARKER(mark_##kind##_elm_1)                                                                    \
    MARKER(mark_##kind##_elm_2)                                                                    \
    MARKER(mark_##kind##_elm_3)                                                                    \
    static const struct mechanism by_##kind = {                                                    \
        prepare,                                                                                   \
        switch_by_##kind,                                                                          \
        mark_##kind##_on_main,                                                                     \
        mark_##kind##_on_worker,                                                                   \
        {{mark_##kind##_oak_1, mark_##kind##_oak_2, mark_##kind##_oak_3},                          \
         {mark_##kind##_elm_1, mark_##kind##_elm_2, mark_##kind##_elm_3}}}

MECHANISM(ucontext, prepare_ucontext);
MECHANISM(ret, prepare_stack);
MECHANISM(jmp, prepare_stack);

FRAME void park(void)
{
    mechanism->swap(&running->context, &scheduler);
    running->resumed();
}

FRAME void descend(int depth)
{
    if (depth > 1)
        descend(depth - 1);
    else
        park();
}

FRAME void oak_entry(void)
{
    for (;;) {
        descend(running->depth);
        mark_oak_unwound();
    }
}

FRAME void elm_entry(void)
{
    for (;;) {
        descend(running->depth);
        mark_elm_unwound();
    }
}

/* Resumes every fiber once, in a new order each time. */
FRAME void run_pass(routine *back_in_scheduler)
{
    int order[FIBERS] = {0};

    for (int i = 0; i < FIBERS; i++) {
        int place = random() % (i + 1);

        order[i] = order[place];
        order[place] = i;
    }
    for (int i = 0; i < FIBERS; i++) {
        running = &fibers[order[i]];
        mechanism->swap(&scheduler, &running->context);
        back_in_scheduler();
    }
}

FRAME void *worker_thread(void *unused)
{
    for (int pass = 0; pass < PASSES; pass++)
        run_pass(mechanism->back_on_worker);
    return NULL;
}

/* The fibers never finish: they are abandoned where they are parked. */
FRAME void run_fibers(const struct mechanism *chosen)
{
    pthread_t worker;

    mechanism = chosen;
    for (int i = 0; i < FIBERS; i++) {
        int entry = i % ENTRIES, depth = 1 + i / ENTRIES % DEPTHS;

        fibers[i].depth = depth;
        fibers[i].resumed = mechanism->resumed[entry][depth - 1];
        mechanism->prepare(&fibers[i], entry ? elm_entry : oak_entry);
    }
    for (int pass = 0; pass < 1 + PASSES; pass++)
        run_pass(mechanism->back_on_main);
    REQUIRE(pthread_create(&worker, NULL, worker_thread, NULL) == 0);
    pthread_join(worker, NULL);
}

FRAME void jump_to_main(void)
{
    if (!_setjmp(coroutine_point))
        _longjmp(main_point, 1);
    mark_coroutine_resumed();
}

FRAME void coroutine_step(void) { jump_to_main(); }

FRAME void coroutine_entry(void)
{
    for (;;)
        coroutine_step();
}

FRAME void jump_to_coroutine(struct fiber *not_yet_started)
{
    if (!_setjmp(main_point)) {
        if (not_yet_started)
            setcontext(&not_yet_started->context.ucontext);
        _longjmp(coroutine_point, 1);
    }
    mark_main_resumed();
}

FRAME void run_coroutine(void)
{
    static struct fiber coroutine;

    prepare_ucontext(&coroutine, coroutine_entry);
    jump_to_coroutine(&coroutine);
    for (int i = 0; i < JUMPS; i++)
        jump_to_coroutine(NULL);
}

int main(void)
{
    run_fibers(&by_ucontext);
    run_fibers(&by_ret);
    run_fibers(&by_jmp);
    run_coroutine();
    mark_finished();
    return 0;
}
