// SPDX-License-Identifier: GPL-2.0-only
/* The CPUs that the guest can pretend to have, and the parameters that vary the chosen one. */
#include "virtual_pt.h"

enum {
    PT_LEAF = 0x14,
    TSC_LEAF = 0x15
};

struct profile {
    const char *name;
    u8 model;
    int last_leaf;
    bool psb_cyc, ip_filtering, mtc, ptwrite, topa_multiple_entries, single_range_output;
    uint mtc_periods, cycle_thresholds, psb_periods; /* bit v allows the value v */
    bool deferred_tips, long_tnts, frequent_psbs;
};

#define SINCE_SKYLAKE                                                                              \
    .last_leaf = TSC_LEAF, .psb_cyc = true, .ip_filtering = true, .mtc = true,                     \
    .topa_multiple_entries = true, .single_range_output = true, .mtc_periods = 0x249,              \
    .psb_periods = 0x3f

static const struct profile profiles[] = {
    {.name = "broadwell", .model = 0x3d, .last_leaf = PT_LEAF, .frequent_psbs = true},
    {.name = "skylake", .model = 0x5e, SINCE_SKYLAKE, .cycle_thresholds = 0x3fff},
    {
        .name = "server",
        .model = 0x8f,
        SINCE_SKYLAKE,
        .cycle_thresholds = 0x3f,
        .ptwrite = true,
        .deferred_tips = true,
        .long_tnts = true,
    },
};

static struct profile cpu;
struct cpuinfo_x86 vpt_cpu_info;

static char *profile = "skylake";
module_param(profile, charp, 0444);
MODULE_PARM_DESC(profile, "broadwell, skylake or server");

module_param_named(deferred_tips, cpu.deferred_tips, bool, 0644);
MODULE_PARM_DESC(deferred_tips, "let a TIP wait for the TNT that holds later branches");
module_param_named(long_tnts, cpu.long_tnts, bool, 0644);
MODULE_PARM_DESC(long_tnts, "gather up to 47 branches in a TNT, not 6");
module_param_named(frequent_psbs, cpu.frequent_psbs, bool, 0644);
MODULE_PARM_DESC(frequent_psbs, "send a PSB+ every 256 bytes, and before every TIP.PGE");

#define CAPABILITY(name, type, description)                                                        \
    static int set_##name(const char *text, const struct kernel_param *parameter)                  \
    {                                                                                              \
        int error = param_set_##type(text, parameter);                                             \
                                                                                                   \
        vpt_driver_reread_cpuid();                                                                 \
        return error;                                                                              \
    }                                                                                              \
    module_param_call(name, set_##name, param_get_##type, &cpu.name, 0644);                        \
    MODULE_PARM_DESC(name, description)

CAPABILITY(psb_cyc, bool, "offer cyc, cyc_thresh and psb_period");
CAPABILITY(mtc, bool, "offer mtc and mtc_period");
CAPABILITY(mtc_periods, uint, "bit v allows mtc_period=v");
CAPABILITY(cycle_thresholds, uint, "bit v allows cyc_thresh=v");
CAPABILITY(psb_periods, uint, "bit v allows psb_period=v");

int vpt_profile_init(void)
{
    const struct profile *known;

    for (known = profiles; known < profiles + ARRAY_SIZE(profiles); known++) {
        if (strcmp(known->name, profile))
            continue;
        cpu = *known;
        vpt_cpu_info = boot_cpu_data;
        vpt_cpu_info.x86_model = cpu.model;
        vpt_cpu_info.cpuid_level = cpu.last_leaf;
        return 0;
    }
    pr_err("There is no CPU profile named %s\n", profile);
    return -EINVAL;
}

void vpt_cpuid(u32 leaf, u32 subleaf, u32 *eax, u32 *ebx, u32 *ecx, u32 *edx)
{
    const bool cr3_filtering = true, topa_output = true;

    *eax = *ebx = *ecx = *edx = 0;
    if (leaf == TSC_LEAF) {
        *eax = TSC_CTC_DENOMINATOR;
        *ebx = TSC_CTC_NUMERATOR;
    } else if (leaf == PT_LEAF && subleaf == 0) {
        *eax = cpu.psb_cyc || cpu.ip_filtering || cpu.mtc; /* the last subleaf */
        *ebx = cr3_filtering | cpu.psb_cyc << 1 | cpu.ip_filtering << 2 | cpu.mtc << 3 |
               cpu.ptwrite << 4;
        *ecx = topa_output | cpu.topa_multiple_entries << 1 | cpu.single_range_output << 2;
    } else if (leaf == PT_LEAF && subleaf == 1) {
        *eax = (cpu.mtc ? cpu.mtc_periods << 16 : 0) | (cpu.ip_filtering ? ADDRESS_RANGES : 0);
        *ebx = cpu.psb_cyc ? cpu.psb_periods << 16 | cpu.cycle_thresholds : 0;
    }
}

u64 vpt_traits(void)
{
    return (cpu.psb_cyc ? PT_COUNTS_PSB_BYTES : 0) |
           (cpu.topa_multiple_entries ? 0 : PT_ONE_TOPA_ENTRY) |
           (cpu.ptwrite ? PT_HAS_PTWRITE : 0) | (cpu.deferred_tips ? PT_DEFERS_TIPS : 0) |
           (cpu.long_tnts ? PT_SENDS_LONG_TNTS : 0) |
           (cpu.frequent_psbs ? PT_SENDS_FREQUENT_PSBS : 0);
}
