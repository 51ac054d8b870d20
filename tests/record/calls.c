/* Functions of every shape that a timed call can have. `calls NAME` calls one of them CALLS times,
 * with the call's number and 7. Only call SLOW_CALL is slow: it sleeps for SLOW_MS in all. */
#include <setjmp.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa))
/* The compiler would merge a function's returns, so these are written out. */
#define MANY_RETURNS(name)                                                                         \
    __attribute__((naked)) FUNCTION void name(long number, long seven)                             \
    {                                                                                              \
        __asm__("push %rdi; .cfi_adjust_cfa_offset 8; call work;"                                  \
                "pop %rdi; .cfi_adjust_cfa_offset -8; and $3, %edi;"                               \
                "jz 1f; dec %edi; jz 2f; dec %edi; jz 3f; ret; 3: ret; 2: ret; 1: ret");           \
    }

enum {
    CALLS = 20,
    SLOW_CALL = 13,
    SLOW_MS = 300,
    DEPTH = 3
};

static volatile long sink;
static jmp_buf escape;

static inline __attribute__((always_inline)) int delay_us(long number)
{
    return number == SLOW_CALL ? SLOW_MS * 1000 : 0;
}

FUNCTION void work(long number)
{
    usleep(delay_us(number));
    sink = number;
}

FUNCTION void plain(long number, long seven)
{
    work(number);
    sink = seven;
}

/* The inner calls are slow too, and return first. */
FUNCTION void recursive(long number, long seven)
{
    if (seven < 7 + DEPTH)
        recursive(number, seven + 1);
    usleep(delay_us(number) / (DEPTH + 1));
    sink = seven;
}

/* The first call of `work` returns through the instruction that ends the tail call. */
FUNCTION void tail(long number, long seven)
{
    work(0);
    work(number);
}

FUNCTION void tail_to_library(long number, long seven) { usleep(delay_us(number)); }

FUNCTION void ping(long number, long seven);

FUNCTION void pong(long number, long seven)
{
    if (seven < 7 + DEPTH)
        ping(number, seven + 1);
}

/* Entered again by a jump, which must not start a new call. */
FUNCTION void ping(long number, long seven)
{
    usleep(delay_us(number) / (DEPTH + 1));
    pong(number, seven);
}

FUNCTION void switches(long number, long seven)
{
    switch (number % 6) {
    case 0:
        work(1);
        break;
    case 1:
        plain(number, 1);
        break;
    case 2:
        sink += 2;
        break;
    case 3:
        sink *= 3;
        break;
    case 4:
        sink ^= 4;
        break;
    }
    /* Too long for the compiler to copy into each case. */
    while (sink != seven)
        plain(0, seven);
}

/* Every call but the slow one leaves by `longjmp`. */
FUNCTION void escapes(long number, long seven)
{
    work(number);
    if (number != SLOW_CALL)
        longjmp(escape, 1);
}

/* Too many returns: one has a single caller, and the others are called through a pointer. */
MANY_RETURNS(called_directly)
MANY_RETURNS(branchy)
FUNCTION void one_caller(long number, long seven)
{
    called_directly(number, seven);
    sink = seven;
}

FUNCTION void tail_to_branchy(long number, long seven)
{
    work(number);
    branchy(0, seven);
}

/* Spends most of its time in the breakpoints, if it has any. */
FUNCTION void tiny(long number, long seven) { sink = number; }

FUNCTION void busy(long number, long seven)
{
    for (int round = 0; round < 1000; round++)
        tiny(number, seven);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*function)(long, long);
    } functions[] = {
        {"plain", plain},       {"recursive", recursive},
        {"tail", tail},         {"tail_to_library", tail_to_library},
        {"ping", ping},         {"one_caller", one_caller},
        {"switches", switches}, {"tail_to_branchy", tail_to_branchy},
        {"escapes", escapes},   {"branchy", branchy},
        {"busy", busy},
    };

    /* So that a sampled recording has samples, unless there is a second argument. */
    while (argc == 2 && clock() < CLOCKS_PER_SEC / 100)
        for (int i = 0; i < 100000; i++)
            sink = i;
    for (volatile size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        for (volatile long number = 0; number < CALLS; number++)
            if (!strcmp(argv[1], functions[i].name) && !setjmp(escape))
                functions[i].function(number, 7);
    return 0;
}
