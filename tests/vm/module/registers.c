// SPDX-License-Identifier: GPL-2.0-only
/* The MSRs that the driver uses. They live in memory that the QEMU plugin reads and writes too. */
#include <asm/desc.h>
#include <linux/gfp.h>

#include "virtual_pt.h"

static DEFINE_PER_CPU(struct pt_control *, controls);

static unsigned long overflow_period;
module_param(overflow_period, ulong, 0644);
MODULE_PARM_DESC(overflow_period, "inject an OVF after this many bytes of trace (0: never)");

static int show_traced_instructions(char *page, const struct kernel_param *parameter)
{
    u64 total = 0;
    int cpu;

    for_each_possible_cpu (cpu)
        total += per_cpu(controls, cpu)->instructions;
    return sysfs_emit(page, "%llu\n", total);
}

module_param_call(traced_instructions, NULL, show_traced_instructions, NULL, 0444);
MODULE_PARM_DESC(traced_instructions, "instructions written to any ring since boot");

static void ring_doorbell(struct pt_control *control, u64 ctl)
{
    control->traits = vpt_traits();
    control->overflow_period = overflow_period;
    /* The jump ends QEMU's translation block, so the plugin acts before the next statement. */
    asm volatile("movl %2, (%%rdi); jmp 1f; 1:"
                 :
                 : "D"(control), "S"(ctl), "i"(DOORBELL)
                 : "memory");
}

/* The plugin follows no code until it is needed, which makes the guest faster. */
void vpt_wake_plugin(void)
{
    static DEFINE_MUTEX(lock);
    struct pt_control *control = per_cpu(controls, 0);

    if (READ_ONCE(control->plugin_awake))
        return;
    mutex_lock(&lock);
    if (!control->plugin_awake)
        ring_doorbell(control, 0);
    while (!READ_ONCE(control->plugin_awake))
        cpu_relax();
    mutex_unlock(&lock);
}

static u64 *find_register(u32 msr)
{
    struct pt_registers *registers = &this_cpu_read(controls)->registers;
    u32 bound = msr - MSR_IA32_RTIT_ADDR0_A;

    switch (msr) {
    case MSR_IA32_RTIT_CTL:
        return &registers->ctl;
    case MSR_IA32_RTIT_STATUS:
        return &registers->status;
    case MSR_IA32_RTIT_OUTPUT_BASE:
        return &registers->output_base;
    case MSR_IA32_RTIT_OUTPUT_MASK:
        return &registers->output_mask_ptrs;
    case MSR_IA32_RTIT_ADDR0_A ... MSR_IA32_RTIT_ADDR0_A + 2 * ADDRESS_RANGES - 1:
        return bound % 2 ? &registers->ranges[bound / 2].last : &registers->ranges[bound / 2].first;
    default:
        WARN(true, "MSR %#x is not emulated\n", msr);
        return NULL;
    }
}

u64 vpt_read_msr(u32 msr)
{
    u64 *value;

    if (msr == MSR_PLATFORM_INFO)
        return NOMINAL_RATIO << 8;
    value = find_register(msr);
    return value ? READ_ONCE(*value) : 0;
}

/* While tracing is on, a CPU faults on a write unless it turns tracing off or changes nothing. */
static bool write_faults(u64 ctl, u32 msr, u64 value)
{
    if (!(ctl & RTIT_CTL_TRACEEN))
        return false;
    return msr != MSR_IA32_RTIT_CTL || (value & RTIT_CTL_TRACEEN && value != ctl);
}

void vpt_write_msr(u32 msr, u64 value)
{
    struct pt_control *control = this_cpu_read(controls);
    u64 *target = find_register(msr);

    /* The kernel, too, warns of a WRMSR that faults and carries on. */
    if (!target || WARN(write_faults(control->registers.ctl, msr, value),
                        "MSR %#x was written while tracing\n", msr))
        return;
    if (msr == MSR_IA32_RTIT_CTL)
        ring_doorbell(control, value);
    else
        WRITE_ONCE(*target, value);
}

bool vpt_acknowledge_pmi(void) { return xchg(&this_cpu_read(controls)->pmi_pending, 0); }

int vpt_registers_init(void)
{
    struct desc_ptr idt;
    int cpu, vector;

    store_idt(&idt);
    for_each_possible_cpu (cpu) {
        struct pt_control *control = (void *)get_zeroed_page(GFP_KERNEL);

        if (!control)
            return -ENOMEM;
        control->cpu = cpu;
        for (vector = 0; vector < IDT_ENTRIES; vector++)
            control->interrupt_handlers[vector] = gate_offset((gate_desc *)idt.address + vector);
        per_cpu(controls, cpu) = control;
    }
    return 0;
}
