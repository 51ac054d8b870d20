// SPDX-License-Identifier: GPL-2.0-only
/* Runs each CPU's AUX ring. The QEMU plugin plays the hardware and writes the packets. */
#include <asm/desc.h>
#include <linux/hrtimer.h>
#include <linux/io.h>

#include "virtual_pt.h"

#define MAX_BYTES_PER_NS 3

static unsigned long overflow_period;
module_param(overflow_period, ulong, 0644);
MODULE_PARM_DESC(overflow_period, "inject an OVF after this many bytes of trace (0: never)");

static unsigned long copy_aux;
module_param(copy_aux, ulong, 0);
MODULE_PARM_DESC(copy_aux, "address of perf_output_copy_aux, which is not exported");

struct ring {
    u64 *page_list;
    u64 size;
    bool snapshot;
};

struct tracer {
    struct perf_output_handle handle;
    struct perf_event *event; /* NULL while stopped */
    struct hrtimer timer;
    struct pt_control *control;
};

static DEFINE_PER_CPU(struct tracer, tracers);

static int show_traced_instructions(char *page, const struct kernel_param *parameter)
{
    u64 total = 0;
    int cpu;

    for_each_possible_cpu (cpu)
        total += per_cpu(tracers, cpu).control->instructions;
    return sysfs_emit(page, "%llu\n", total);
}

static const struct kernel_param_ops traced_instructions_ops = {.get = show_traced_instructions};
module_param_cb(traced_instructions, &traced_instructions_ops, NULL, 0444);
MODULE_PARM_DESC(traced_instructions, "instructions written to any ring since boot");

static void ring_doorbell(struct pt_control *control)
{
    /* The jump ends QEMU's translation block, so the plugin acts before the next statement. */
    asm volatile("movl %1, (%%rdi); jmp 1f; 1:" : : "D"(control), "i"(DOORBELL) : "memory");
}

/* The plugin follows no code until it is needed, which makes the boot faster. */
void vpt_wake_plugin(void)
{
    static DEFINE_MUTEX(lock);
    struct pt_control *control = per_cpu(tracers, 0).control;

    mutex_lock(&lock);
    if (!control->plugin_awake)
        ring_doorbell(control);
    while (!READ_ONCE(control->plugin_awake))
        cpu_relax();
    mutex_unlock(&lock);
}

static void set_tracing(struct pt_control *control, bool enabled)
{
    control->enabled = enabled;
    ring_doorbell(control);
    control->first_start = false;
}

void *vpt_setup_aux(struct perf_event *event, void **pages, int count, bool snapshot)
{
    struct ring *ring = kzalloc(sizeof(*ring), GFP_KERNEL);
    int i;

    if (!ring)
        return NULL;
    ring->page_list = kcalloc(count, sizeof(u64), GFP_KERNEL);
    if (!ring->page_list) {
        kfree(ring);
        return NULL;
    }
    for (i = 0; i < count; i++)
        ring->page_list[i] = virt_to_phys(pages[i]);
    ring->size = (u64)count << PAGE_SHIFT;
    ring->snapshot = snapshot;
    return ring;
}

void vpt_free_aux(void *aux)
{
    struct ring *ring = aux;

    kfree(ring->page_list);
    kfree(ring);
}

static bool begin_output(struct tracer *tracer, struct perf_event *event)
{
    struct ring *ring = perf_aux_output_begin(&tracer->handle, event);
    struct pt_control *control = tracer->control;

    if (!ring) {
        event->hw.state = PERF_HES_STOPPED;
        return false;
    }
    tracer->event = event;
    event->hw.state = 0;
    control->first_start = !(event->attach_state & PERF_ATTACH_ITRACE);
    event->attach_state |= PERF_ATTACH_ITRACE;

    control->config = event->attr.config;
    control->trace_user = !event->attr.exclude_user;
    control->trace_kernel = !event->attr.exclude_kernel;
    vpt_filters_load(event, control);
    control->overflow_period = overflow_period;
    control->page_list = virt_to_phys(ring->page_list);
    control->ring_size = ring->size;
    control->head = tracer->handle.head;
    control->limit = ring->snapshot ? U64_MAX : tracer->handle.head + tracer->handle.size;
    control->full = false;
    set_tracing(control, true);
    return true;
}

static void end_output(struct tracer *tracer)
{
    struct perf_output_handle *handle = &tracer->handle;
    struct pt_control *control = tracer->control;
    struct ring *ring = perf_get_aux(handle);

    set_tracing(control, false);
    if (control->full)
        perf_aux_output_flag(handle, PERF_AUX_FLAG_TRUNCATED);
    if (ring->snapshot) {
        /* A snapshot ring's head is an offset, not a running count. */
        handle->head = control->head & (ring->size - 1);
        perf_aux_output_end(handle, ring->size);
    } else {
        perf_aux_output_end(handle, control->head - handle->head);
    }
    tracer->event->hw.state = PERF_HES_STOPPED;
    tracer->event = NULL;
}

/* About the soonest that the trace can reach the watermark. */
static ktime_t poll_interval(struct tracer *tracer)
{
    s64 room = tracer->handle.wakeup - tracer->control->head;

    return clamp_t(s64, room / MAX_BYTES_PER_NS, 20 * NSEC_PER_USEC, 4 * NSEC_PER_MSEC);
}

/* Stands in for the interrupt that the hardware raises at the watermark. */
static enum hrtimer_restart poll_ring(struct hrtimer *timer)
{
    struct tracer *tracer = container_of(timer, struct tracer, timer);
    struct pt_control *control = tracer->control;
    struct perf_event *event = tracer->event;

    if (!event)
        return HRTIMER_NORESTART;
    if (control->full || control->head >= tracer->handle.wakeup) {
        end_output(tracer);
        if (control->full || !begin_output(tracer, event))
            return HRTIMER_NORESTART;
    }
    hrtimer_forward_now(timer, poll_interval(tracer));
    return HRTIMER_RESTART;
}

void vpt_start(struct perf_event *event, int flags)
{
    struct tracer *tracer = this_cpu_ptr(&tracers);
    struct ring *ring;

    if (tracer->event || !begin_output(tracer, event))
        return;
    ring = perf_get_aux(&tracer->handle);
    if (!ring->snapshot)
        hrtimer_start(&tracer->timer, poll_interval(tracer), HRTIMER_MODE_REL_PINNED_HARD);
}

void vpt_stop(struct perf_event *event, int flags)
{
    struct tracer *tracer = this_cpu_ptr(&tracers);

    if (tracer->event != event)
        return;
    hrtimer_try_to_cancel(&tracer->timer);
    end_output(tracer);
}

int vpt_add(struct perf_event *event, int flags)
{
    if (this_cpu_ptr(&tracers)->event)
        return -EBUSY;
    event->hw.state = PERF_HES_STOPPED;
    if (!(flags & PERF_EF_START))
        return 0;
    vpt_start(event, 0);
    return event->hw.state ? -EINVAL : 0;
}

/* Copies the newest `size` bytes of trace into a sample. */
long vpt_snapshot_aux(struct perf_event *event, struct perf_output_handle *sample,
                      unsigned long size)
{
    typeof(&perf_output_copy_aux) copy = (void *)copy_aux;
    struct tracer *tracer = this_cpu_ptr(&tracers);
    struct pt_control *control = tracer->control;
    u64 mask = control->ring_size - 1;
    struct ring *ring;
    long copied;

    if (!copy || tracer->event != event)
        return 0;
    ring = perf_get_aux(&tracer->handle);
    if (!ring->snapshot)
        return 0;
    set_tracing(control, false);
    copied = copy(&tracer->handle, sample, (control->head - size) & mask, control->head & mask);
    set_tracing(control, true);
    return copied;
}

int vpt_tracers_create(void)
{
    struct desc_ptr idt;
    int cpu, vector;

    store_idt(&idt);
    for_each_possible_cpu (cpu) {
        struct tracer *tracer = per_cpu_ptr(&tracers, cpu);

        tracer->control = (void *)get_zeroed_page(GFP_KERNEL);
        if (!tracer->control)
            return -ENOMEM;
        tracer->control->cpu = cpu;
        for (vector = 0; vector < IDT_ENTRIES; vector++)
            tracer->control->interrupt_handlers[vector] =
                gate_offset((gate_desc *)idt.address + vector);
        hrtimer_init(&tracer->timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
        tracer->timer.function = poll_ring;
    }
    return 0;
}
