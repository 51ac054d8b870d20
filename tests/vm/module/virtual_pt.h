/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef VIRTUAL_PT_H
#define VIRTUAL_PT_H

#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/slab.h>

#include "control.h"

/* capabilities.c */
extern const struct attribute_group *vpt_sysfs_groups[];
bool vpt_config_is_valid(u64 config);

/* filters.c */
int vpt_filters_create(struct perf_event *event);
void vpt_filters_destroy(struct perf_event *event);
int vpt_filters_validate(struct list_head *filters);
void vpt_filters_sync(struct perf_event *event);
void vpt_filters_load(struct perf_event *event, struct pt_control *control);

/* tracer.c */
int vpt_tracers_create(void);
void vpt_wake_plugin(void);
void *vpt_setup_aux(struct perf_event *event, void **pages, int count, bool snapshot);
void vpt_free_aux(void *aux);
int vpt_add(struct perf_event *event, int flags);
void vpt_start(struct perf_event *event, int flags);
void vpt_stop(struct perf_event *event, int flags);
long vpt_snapshot_aux(struct perf_event *event, struct perf_output_handle *sample,
                      unsigned long size);

#endif
