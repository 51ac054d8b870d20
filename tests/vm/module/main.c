// SPDX-License-Identifier: GPL-2.0-only
/* Starts the kernel's PT driver on the pretended CPU, and hands it its interrupts. */
#include <asm/nmi.h>
#include <linux/perf_event.h>

#include "perf_event.h"
#include "virtual_pt.h"

/* On hardware the core PMU's handler does this, but the guest has no core PMU. */
static int handle_nmi(unsigned int type, struct pt_regs *regs)
{
    if (!vpt_acknowledge_pmi())
        return NMI_DONE;
    intel_pt_interrupt();
    return NMI_HANDLED;
}

static int __init virtual_pt_init(void)
{
    int error = vpt_profile_init() ?: vpt_registers_init() ?: vpt_driver_init();

    if (error)
        return error;
    /* It is the plugin that executes PTWRITE, traced or not. */
    if (vpt_traits() & PT_HAS_PTWRITE)
        vpt_wake_plugin();
    return register_nmi_handler(NMI_LOCAL, handle_nmi, 0, "virtual_pt");
}

module_init(virtual_pt_init);
MODULE_LICENSE("GPL");
MODULE_DESCRIPTION("The intel_pt driver over emulated registers, for QEMU guests");
