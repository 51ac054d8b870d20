// SPDX-License-Identifier: GPL-2.0-only
/* The kernel's own PT driver, unmodified, with its view of the CPU redirected. */

/* These come first, so that the macros below change pt.c and no header. */
#include <asm/cpu_device_id.h>
#include <asm/insn.h>
#include <asm/intel_pt.h>
#include <asm/io.h>
#include <linux/device.h>
#include <linux/perf_event.h>
#include <linux/slab.h>

#include "virtual_pt.h"

#undef rdmsrl
#undef wrmsrl
#undef boot_cpu_has
#define rdmsrl(msr, value) ((value) = vpt_read_msr(msr))
#define wrmsrl vpt_write_msr
/* Its one use asks whether firmware has left tracing on. */
#define rdmsrl_safe_on_cpu(cpu, msr, value) (*(value) = 0)
#define cpuid(leaf, ...) vpt_cpuid(leaf, 0, __VA_ARGS__)
#define cpuid_count vpt_cpuid
#define boot_cpu_has(feature) ((feature) == X86_FEATURE_INTEL_PT)
#define boot_cpu_data vpt_cpu_info

/* The kernel has an idle copy of the driver built in, which exports the same names. */
#undef EXPORT_SYMBOL_GPL
#define EXPORT_SYMBOL_GPL(name)

#undef arch_initcall
#define arch_initcall(function)                                                                    \
    int __init vpt_driver_init(void) { return function(); }

#undef pr_fmt
#include "intel/pt.c"

/* The driver reads CPUID once, but a job may change the capabilities later. */
void vpt_driver_reread_cpuid(void)
{
    int subleaf;

    for (subleaf = 0; subleaf < PT_CPUID_LEAVES; subleaf++) {
        u32 *caps = pt_pmu.caps + subleaf * PT_CPUID_REGS_NUM;

        vpt_cpuid(0x14, subleaf, &caps[CPUID_EAX], &caps[CPUID_EBX], &caps[CPUID_ECX],
                  &caps[CPUID_EDX]);
    }
}
