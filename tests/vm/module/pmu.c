// SPDX-License-Identifier: GPL-2.0-only
/* Registers a stand-in "intel_pt" PMU, for QEMU guests only. */
#include "virtual_pt.h"

static struct pmu pmu;

static int init_event(struct perf_event *event)
{
    int error;

    if (event->attr.type != pmu.type)
        return -ENOENT;
    if (!vpt_config_is_valid(event->attr.config))
        return -EINVAL;
    error = vpt_filters_create(event);
    if (error)
        return error;
    event->destroy = vpt_filters_destroy;
    vpt_wake_plugin();
    return 0;
}

/* The perf core requires this callback, but a PT event counts nothing. */
static void read_event(struct perf_event *event) {}

static struct pmu pmu = {
    .module = THIS_MODULE,
    /* EXCLUSIVE makes the perf core answer EBUSY to events that would share a CPU. */
    .capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
    .task_ctx_nr = perf_sw_context,
    .attr_groups = vpt_sysfs_groups,
    .event_init = init_event,
    .add = vpt_add,
    .del = vpt_stop,
    .start = vpt_start,
    .stop = vpt_stop,
    .read = read_event,
    .setup_aux = vpt_setup_aux,
    .free_aux = vpt_free_aux,
    .snapshot_aux = vpt_snapshot_aux,
    .nr_addr_filters = ADDRESS_RANGES,
    .addr_filters_validate = vpt_filters_validate,
    .addr_filters_sync = vpt_filters_sync,
};

static int __init virtual_pt_init(void)
{
    return vpt_tracers_create() ?: perf_pmu_register(&pmu, "intel_pt", -1);
}

module_init(virtual_pt_init);
MODULE_LICENSE("GPL");
MODULE_DESCRIPTION("Stand-in intel_pt PMU for QEMU guests");
