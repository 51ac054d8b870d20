/* Takes turns with libhail.so at one address. Its calls go through its own lazy PLT. */
#include "marker.h"

MARKER(mark_in_sum)

FRAME unsigned sum_step(unsigned total, unsigned term)
{
    mark_in_sum();
    return total + term;
}

FRAME unsigned sum_entry(unsigned terms)
{
    unsigned total = 0;

    for (unsigned term = 1; term <= terms; term++)
        total = sum_step(total, term);
    return total;
}
