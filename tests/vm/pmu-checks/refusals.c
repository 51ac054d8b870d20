/* refusals PROFILE: in the guest, the driver accepts and refuses what it would on that CPU. The
 * capabilities are spelled out here, not shared with the module, so that a slip in either shows. */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "probe.h"

#define BIT(n) (1ULL << (n))
#define CYC BIT(1)
#define MTC BIT(9)
#define PTW BIT(12)
#define FUP_ON_PTW BIT(5)
#define MTC_PERIOD(v) ((uint64_t)(v) << 14)
#define CYC_THRESH(v) ((uint64_t)(v) << 19)
#define PSB_PERIOD(v) ((uint64_t)(v) << 24)
#define BRANCHES (BIT(0) | BIT(13))
#define PERF_DEFAULT 0x300e601

static const struct cpu {
    const char *name;
    uint64_t optional_flags;
    int address_ranges;
    bool needs_branches, multiple_regions;
} cpus[] =
    {
        {"broadwell", 0, .needs_branches = true},
        {"skylake", CYC | MTC, .address_ranges = 2, .multiple_regions = true},
        {"server", CYC | MTC | PTW, .address_ranges = 2, .multiple_regions = true},
},
  *cpu;

static void expect_config(uint64_t config, bool valid)
{
    char what[32];

    snprintf(what, sizeof what, "config %#lx", config);
    expect(what, try_open(pt_attr(config), SELF, ANY, ANY), valid ? 0 : -EINVAL);
}

static void check_flags(void)
{
    const uint64_t fields = MTC_PERIOD(15) | CYC_THRESH(15) | PSB_PERIOD(15);
    const uint64_t valid_alone =
        (cpu->needs_branches ? 0 : BIT(0)) | BIT(10) | BIT(11) | cpu->optional_flags;

    for (int bit = 0; bit < 64; bit++)
        if (!(fields & BIT(bit)))
            expect_config(BIT(bit), valid_alone & BIT(bit));
    expect_config(0, true);
    expect_config(BRANCHES, true);
    expect_config(PERF_DEFAULT, cpu->optional_flags & MTC);
    expect_config(PTW | FUP_ON_PTW, cpu->optional_flags & PTW);
}

/* Every value of every field, against what caps/ says at present. */
static void check_fields(void)
{
    bool psb_cyc = read_pmu_file("caps/psb_cyc", 16), mtc = read_pmu_file("caps/mtc", 16);
    long mtc_periods = read_pmu_file("caps/mtc_periods", 16);
    long thresholds = read_pmu_file("caps/cycle_thresholds", 16);
    long psb_periods = read_pmu_file("caps/psb_periods", 16);

    for (int v = 0; v < 16; v++) {
        expect_config(MTC | MTC_PERIOD(v), mtc && mtc_periods & BIT(v));
        expect_config(MTC_PERIOD(v), !v || (mtc && mtc_periods & BIT(v)));
        expect_config(CYC | CYC_THRESH(v), psb_cyc && (!v || thresholds & BIT(v)));
        expect_config(PSB_PERIOD(v), !v || (psb_cyc && psb_periods & BIT(v)));
    }
}

static void check_without(const char *parameter, const char *less, uint64_t lost)
{
    char capability[32], usual[32];

    snprintf(capability, sizeof capability, "caps/%s", parameter);
    snprintf(usual, sizeof usual, "%ld", read_pmu_file(capability, 16));
    expect_config(lost, true);
    set_parameter(parameter, less);
    expect_config(lost, false);
    check_fields();
    set_parameter(parameter, usual);
}

static void check_exclusivity(void)
{
    struct perf_event_attr attr = pt_attr(0);
    int held = open_event(attr, SELF, 0, ANY);

    expect("same task, same CPU", try_open(attr, SELF, 0, ANY), -EBUSY);
    expect("same task, any CPU", try_open(attr, SELF, ANY, ANY), -EBUSY);
    expect("same task, another CPU", try_open(attr, SELF, 1, ANY), 0);
    expect("another task, same CPU", try_open(attr, getppid(), 0, ANY), 0);
    expect("a whole CPU beside a task", try_open(attr, ANY, 1, ANY), -EBUSY);
    close(held);

    held = open_event(attr, ANY, 0, ANY);
    expect("one whole CPU twice", try_open(attr, ANY, 0, ANY), -EBUSY);
    expect("two whole CPUs", try_open(attr, ANY, 1, ANY), 0);
    expect("a task beside a whole CPU", try_open(attr, SELF, 1, ANY), -EBUSY);
    close(held);
}

static int try_filter(int pid, const char *filter)
{
    int fd = open_event(pt_attr(0), pid, 0, ANY);
    int result = ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter) ? -errno : 0;

    close(fd);
    return result;
}

static void check_filters(void)
{
#define RANGE " 0x1000/0x100@/bin/busybox "
    expect("num_address_ranges", read_pmu_file("caps/num_address_ranges", 16), cpu->address_ranges);
    if (!cpu->address_ranges) {
        expect("any range", try_filter(SELF, "filter" RANGE), -EINVAL);
        return;
    }
    expect("one range", try_filter(SELF, "filter" RANGE), 0);
    expect("two ranges", try_filter(SELF, "filter" RANGE "stop" RANGE), 0);
    expect("three ranges", try_filter(SELF, "filter" RANGE "filter" RANGE "stop" RANGE),
           -EOPNOTSUPP);
    expect("a start filter", try_filter(SELF, "start" RANGE), -EOPNOTSUPP);
    expect("a single address", try_filter(SELF, "stop 0x1000@/bin/busybox"), -EOPNOTSUPP);
    expect("a file on a whole CPU", try_filter(ANY, "filter" RANGE), -EOPNOTSUPP);
}

static int try_rings(struct perf_event_attr attr, size_t aux_size)
{
    int fd = open_event(attr, SELF, ANY, ANY), result;
    struct perf_event_mmap_page *header =
        mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (header == MAP_FAILED) {
        result = -errno;
    } else {
        header->aux_offset = 2 * PAGE;
        header->aux_size = aux_size;
        void *aux = mmap(NULL, aux_size, PROT_READ, MAP_SHARED, fd, 2 * PAGE);

        result = aux == MAP_FAILED ? -errno : munmap(aux, aux_size);
        munmap(header, 2 * PAGE);
    }
    close(fd);
    return result;
}

static void check_rings(void)
{
    struct perf_event_attr attr = pt_attr(0);

    expect("a ring of four pages", try_rings(attr, 4 * PAGE), 0);
    expect("a ring of three pages", try_rings(attr, 3 * PAGE), -EINVAL);
    /* The kernel's largest contiguous allocation is 4 MiB. */
    expect("a snapshot ring of 8 MiB", try_rings(attr, 8 << 20),
           cpu->multiple_regions ? 0 : -ENOMEM);
    attr.inherit = 1;
    expect("an inherited per-thread ring", try_rings(attr, 4 * PAGE), -EINVAL);
}

static void check_aux_samples(void)
{
    int leader = open_event(pt_attr(0), SELF, ANY, ANY);
    struct perf_event_attr sampler = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof sampler,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = 1000000,
        .sample_type = PERF_SAMPLE_AUX,
        .aux_sample_size = PAGE,
    };

    expect("AUX samples in PT's group", try_open(sampler, SELF, ANY, leader), 0);
    expect("AUX samples with no group", try_open(sampler, SELF, ANY, ANY), -EINVAL);
    sampler.aux_output = 1;
    expect("AUX samples with aux_output", try_open(sampler, SELF, ANY, leader) < 0, true);
    close(leader);
}

static const struct cpu *find_cpu(const char *name)
{
    for (size_t i = 0; i < sizeof cpus / sizeof *cpus; i++)
        if (!strcmp(cpus[i].name, name))
            return &cpus[i];
    errx(2, "nothing is expected of a CPU named %s", name);
}

int main(int argc, char **argv)
{
    cpu = find_cpu(argv[1]);
    check_flags();
    check_fields();
    if (cpu->optional_flags & CYC) {
        check_without("psb_cyc", "0", CYC);
        check_without("mtc", "0", MTC);
        check_without("mtc_periods", "0x248", MTC | MTC_PERIOD(0));
        check_without("cycle_thresholds", "0x4", CYC | CYC_THRESH(1));
        check_without("psb_periods", "0x4", PSB_PERIOD(3));
    }
    check_exclusivity();
    check_filters();
    check_rings();
    check_aux_samples();
    return finish();
}
