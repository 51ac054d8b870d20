/* Built with retpolines and return thunks, so that every indirect branch here ends in a RET that
 * does not match its call, and every function leaves by a jump. */
#include "marker.h"

enum {
    ROUNDS = 120,
    CASES = 6,
    RARE_PERIOD = 8
};

typedef int operation(int);

MARKER(mark_in_double)
MARKER(mark_in_negate)
MARKER(mark_after_indirect_call)
MARKER(mark_in_tail_target)
MARKER(mark_after_tail_call)
MARKER(mark_case_0)
MARKER(mark_case_1)
MARKER(mark_case_2)
MARKER(mark_case_3)
MARKER(mark_case_4)
MARKER(mark_case_5)
MARKER(mark_after_cold)
MARKER(mark_after_own_address)
MARKER(mark_in_comparison)

/* GCC moves the path that calls this into its caller's .cold part. */
__attribute__((cold)) FRAME void mark_in_cold(void) { __asm__ volatile(""); }

FRAME int double_it(int value)
{
    mark_in_double();
    return 2 * value;
}

FRAME int negate_it(int value)
{
    mark_in_negate();
    return -value;
}

FRAME void call_indirectly(operation *target, int value)
{
    target(value);
    mark_after_indirect_call();
}

FRAME int tail_target(int value)
{
    mark_in_tail_target();
    return value;
}

FRAME TAIL_CALLING int jump_indirectly(operation *target, int value) { return target(value + 1); }

FRAME void run_tail_call(int value)
{
    jump_indirectly(tail_target, value);
    mark_after_tail_call();
}

/* The table's jump goes through a thunk, whose RET lands in the middle of this function. */
FRAME void dispatch(int selector)
{
    switch (selector) {
    case 0:
        mark_case_0();
        break;
    case 1:
        mark_case_1();
        break;
    case 2:
        mark_case_2();
        break;
    case 3:
        mark_case_3();
        break;
    case 4:
        mark_case_4();
        break;
    case 5:
        mark_case_5();
        break;
    }
}

FRAME void sometimes_cold(int round)
{
    if (round % RARE_PERIOD == 0)
        mark_in_cold();
    mark_after_cold();
}

/* A call to the next instruction is no frame, and the CPU does not count it for compression. */
FRAME void *own_address(void)
{
    void *address;

    __asm__ volatile("call 1f; 1: pop %0" : "=r"(address));
    mark_after_own_address();
    return address;
}

FRAME int compare(const void *key, const void *element)
{
    mark_in_comparison();
    return *(const int *)key - *(const int *)element;
}

/* The C library has no thunks: its compressed returns follow this program's uncompressed ones. */
FRAME void sort_pair(int value)
{
    int pair[] = {value, ROUNDS / 2};

    qsort(pair, 2, sizeof *pair, compare);
}

int main(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        call_indirectly(round % 2 ? double_it : negate_it, round);
        run_tail_call(round);
        dispatch(round % CASES);
        sometimes_cold(round);
        own_address();
        sort_pair(round);
    }
    return 0;
}
