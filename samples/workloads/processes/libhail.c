/* Takes turns with libsum.so at one address, with other branches at the same offsets. */
#include "marker.h"

FRAME unsigned hail_step(unsigned n) { return n % 2 ? 3 * n + 1 : n / 2; }

MARKER(mark_in_hail)

/* The length of a hailstone sequence: 111 steps from 27. */
FRAME unsigned hail_entry(unsigned n)
{
    unsigned steps = 0;

    for (; n != 1; steps++)
        n = hail_step(n);
    mark_in_hail();
    return steps;
}
