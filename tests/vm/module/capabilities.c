// SPDX-License-Identifier: GPL-2.0-only
/* What the pretended CPU can do: its sysfs files, and the configurations that it accepts. */
#include "virtual_pt.h"

/* Bit v is set if a field may have the value v. These are a Skylake's. */
#define MTC_PERIODS 0x249
#define CYCLE_THRESHOLDS 0x3fff
#define PSB_PERIODS 0x3f

#define FIELD_MASK(bit) (15ULL << (bit))
#define ALWAYS_ALLOWED                                                                             \
    (BIT_ULL(PT_BIT_PASSTHROUGH) | BIT_ULL(PT_BIT_TSC) | BIT_ULL(PT_BIT_NORETCOMP))
#define NEEDS_PSB_CYC                                                                              \
    (BIT_ULL(PT_BIT_CYC) | FIELD_MASK(PT_BIT_CYC_THRESH) | FIELD_MASK(PT_BIT_PSB_PERIOD))
#define NEEDS_MTC (BIT_ULL(PT_BIT_MTC) | FIELD_MASK(PT_BIT_MTC_PERIOD))

static bool psb_cyc = true;
module_param(psb_cyc, bool, 0644);
MODULE_PARM_DESC(psb_cyc, "offer cyc, cyc_thresh and psb_period");

static bool mtc = true;
module_param(mtc, bool, 0644);
MODULE_PARM_DESC(mtc, "offer mtc and mtc_period");

static uint mtc_periods = MTC_PERIODS;
module_param(mtc_periods, uint, 0644);
MODULE_PARM_DESC(mtc_periods, "bit v allows mtc_period=v");

static uint cycle_thresholds = CYCLE_THRESHOLDS;
module_param(cycle_thresholds, uint, 0644);
MODULE_PARM_DESC(cycle_thresholds, "bit v allows cyc_thresh=v");

static uint psb_periods = PSB_PERIODS;
module_param(psb_periods, uint, 0644);
MODULE_PARM_DESC(psb_periods, "bit v allows psb_period=v");

static bool field_is_one_of(u64 config, int bit, uint values)
{
    return values >> (config >> bit & 15) & 1;
}

bool vpt_config_is_valid(u64 config)
{
    /* PTWRITE, power events, event trace and notnt have format files but no capability. */
    u64 allowed = ALWAYS_ALLOWED | (psb_cyc ? NEEDS_PSB_CYC : 0) | (mtc ? NEEDS_MTC : 0);

    if (config & BIT_ULL(PT_BIT_PASSTHROUGH))
        allowed |= BIT_ULL(PT_BIT_BRANCH);
    if (config & ~allowed)
        return false;
    /* Zero needs its capability bit for the MTC period, but not for the other two fields. */
    if (config & NEEDS_MTC && !field_is_one_of(config, PT_BIT_MTC_PERIOD, mtc_periods))
        return false;
    return field_is_one_of(config, PT_BIT_CYC_THRESH, cycle_thresholds | 1) &&
           field_is_one_of(config, PT_BIT_PSB_PERIOD, psb_periods | 1);
}

static ssize_t show_text(struct device *device, struct device_attribute *attr, char *page)
{
    return sysfs_emit(page, "%s\n",
                      container_of(attr, struct perf_pmu_events_attr, attr)->event_str);
}

#define TEXT_FILE(name, text)                                                                      \
    (&(struct perf_pmu_events_attr){                                                               \
        .attr = __ATTR(name, 0444, show_text, NULL),                                               \
        .event_str = text,                                                                         \
    }                                                                                              \
          .attr.attr)

static struct attribute *format_files[] = {
    TEXT_FILE(pt, "config:0"),
    TEXT_FILE(cyc, "config:1"),
    TEXT_FILE(pwr_evt, "config:4"),
    TEXT_FILE(fup_on_ptw, "config:5"),
    TEXT_FILE(mtc, "config:9"),
    TEXT_FILE(tsc, "config:10"),
    TEXT_FILE(noretcomp, "config:11"),
    TEXT_FILE(ptw, "config:12"),
    TEXT_FILE(branch, "config:13"),
    TEXT_FILE(mtc_period, "config:14-17"),
    TEXT_FILE(cyc_thresh, "config:19-22"),
    TEXT_FILE(psb_period, "config:24-27"),
    TEXT_FILE(event, "config:31"),
    TEXT_FILE(notnt, "config:55"),
    NULL,
};

/* A capability that follows the module's parameters. */
#define VARIABLE_CAPABILITY(name, value)                                                           \
    static ssize_t name##_show(struct device *device, struct device_attribute *attr, char *page)   \
    {                                                                                              \
        return sysfs_emit(page, "%x\n", value);                                                    \
    }                                                                                              \
    static DEVICE_ATTR_RO(name)

VARIABLE_CAPABILITY(psb_cyc, psb_cyc);
VARIABLE_CAPABILITY(mtc, mtc);
VARIABLE_CAPABILITY(mtc_periods, mtc ? mtc_periods : 0);
VARIABLE_CAPABILITY(cycle_thresholds, psb_cyc ? cycle_thresholds : 0);
VARIABLE_CAPABILITY(psb_periods, psb_cyc ? psb_periods : 0);

static struct attribute *capability_files[] = {
    TEXT_FILE(max_subleaf, "1"),
    TEXT_FILE(cr3_filtering, "1"),
    &dev_attr_psb_cyc.attr,
    TEXT_FILE(ip_filtering, "1"),
    &dev_attr_mtc.attr,
    TEXT_FILE(ptwrite, "0"),
    TEXT_FILE(power_event_trace, "0"),
    TEXT_FILE(event_trace, "0"),
    TEXT_FILE(tnt_disable, "0"),
    TEXT_FILE(topa_output, "1"),
    TEXT_FILE(topa_multiple_entries, "1"),
    TEXT_FILE(single_range_output, "1"),
    TEXT_FILE(output_subsys, "0"),
    TEXT_FILE(payloads_lip, "0"),
    TEXT_FILE(num_address_ranges, __stringify(ADDRESS_RANGES)),
    &dev_attr_mtc_periods.attr,
    &dev_attr_cycle_thresholds.attr,
    &dev_attr_psb_periods.attr,
    NULL,
};

static struct attribute *timing_files[] = {
    TEXT_FILE(max_nonturbo_ratio, __stringify(NOMINAL_RATIO)),
    TEXT_FILE(tsc_art_ratio, __stringify(TSC_CTC_NUMERATOR) ":" __stringify(TSC_CTC_DENOMINATOR)),
    NULL,
};

const struct attribute_group *vpt_sysfs_groups[] = {
    &(struct attribute_group){.name = "format", .attrs = format_files},
    &(struct attribute_group){.name = "caps", .attrs = capability_files},
    &(struct attribute_group){.attrs = timing_files},
    NULL,
};
