// SPDX-License-Identifier: GPL-2.0-only
/* Address filters. The perf core parses them and follows their files; an event keeps the result. */
#include "virtual_pt.h"

#define RANGES_SIZE (ADDRESS_RANGES * sizeof(struct pt_range))

int vpt_filters_create(struct perf_event *event)
{
    if (event->parent)
        event->hw.addr_filters = kmemdup(event->parent->hw.addr_filters, RANGES_SIZE, GFP_KERNEL);
    else
        event->hw.addr_filters = kzalloc(RANGES_SIZE, GFP_KERNEL);
    return event->hw.addr_filters ? 0 : -ENOMEM;
}

void vpt_filters_destroy(struct perf_event *event) { kfree(event->hw.addr_filters); }

int vpt_filters_validate(struct list_head *filters)
{
    struct perf_addr_filter *filter;
    int count = 0;

    list_for_each_entry (filter, filters, entry) {
        bool is_range = filter->size && filter->action != PERF_ADDR_FILTER_ACTION_START;

        if (!is_range || ++count > ADDRESS_RANGES)
            return -EOPNOTSUPP;
    }
    return 0;
}

void vpt_filters_sync(struct perf_event *event)
{
    const struct perf_addr_filter_range *resolved = event->addr_filter_ranges;
    struct pt_range *range = event->hw.addr_filters;
    struct perf_addr_filter *filter;

    memset(range, 0, RANGES_SIZE);
    list_for_each_entry (filter, &perf_event_addr_filters(event)->list, entry) {
        bool unmapped = filter->path.dentry && !resolved->start;

        *range++ = (struct pt_range){
            .use = filter->action == PERF_ADDR_FILTER_ACTION_STOP ? PT_RANGE_STOP : PT_RANGE_FILTER,
            .start = resolved->start,
            .size = unmapped ? 0 : resolved->size,
        };
        resolved++;
    }
}

void vpt_filters_load(struct perf_event *event, struct pt_control *control)
{
    perf_event_addr_filters_sync(event);
    memcpy(control->ranges, event->hw.addr_filters, RANGES_SIZE);
}
