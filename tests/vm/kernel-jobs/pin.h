#ifndef PIN_H
#define PIN_H

#include <sched.h>

#include "marker.h"

static inline void pin_to_cpu(int cpu)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    REQUIRE(sched_setaffinity(0, sizeof set, &set) == 0);
}

#endif
