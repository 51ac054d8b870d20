// SPDX-License-Identifier: GPL-2.0-only
/* The functions that the driver calls and the kernel does not export to modules. */
#include <linux/perf_event.h>

#include "perf_event.h"
#include "virtual_pt.h"

static unsigned long copy_aux;
module_param(copy_aux, ulong, 0);
MODULE_PARM_DESC(copy_aux, "address of the kernel's perf_output_copy_aux");

long perf_output_copy_aux(struct perf_output_handle *ring, struct perf_output_handle *sample,
                          unsigned long from, unsigned long to)
{
    return ((typeof(&perf_output_copy_aux))copy_aux)(ring, sample, from, to);
}

void perf_event_itrace_started(struct perf_event *event)
{
    event->attach_state |= PERF_ATTACH_ITRACE;
}

/* There is no LBR or BTS to exclude. Every new PT event comes here, before it can trace. */
int x86_add_exclusive(unsigned int what)
{
    vpt_wake_plugin();
    return 0;
}

void x86_del_exclusive(unsigned int what) {}
