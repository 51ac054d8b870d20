/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef VIRTUAL_PT_H
#define VIRTUAL_PT_H

#include <asm/processor.h>
#include <linux/module.h>

#include "control.h"

/* driver.c */
int vpt_driver_init(void);
void vpt_driver_reread_cpuid(void);

/* profiles.c */
extern struct cpuinfo_x86 vpt_cpu_info;
int vpt_profile_init(void);
void vpt_cpuid(u32 leaf, u32 subleaf, u32 *eax, u32 *ebx, u32 *ecx, u32 *edx);
u64 vpt_traits(void);

/* registers.c */
int vpt_registers_init(void);
void vpt_wake_plugin(void);
u64 vpt_read_msr(u32 msr);
void vpt_write_msr(u32 msr, u64 value);
bool vpt_acknowledge_pmi(void);

#endif
