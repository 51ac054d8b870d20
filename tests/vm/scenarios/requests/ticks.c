/* 20,000 markers in a row, with ids that count up. It prints how long each took. */
#include <stdio.h>

#include "ptrace_rs.h"

enum {
    MARKERS = 20000
};

int main(void)
{
    uint64_t start = ptrace_rs_now();

    for (volatile unsigned id = 0; id < MARKERS; id++)
        ptrace_rs_instant("tick", id);
    printf("%.1f ns\n", (double)(ptrace_rs_now() - start) / MARKERS);
}
