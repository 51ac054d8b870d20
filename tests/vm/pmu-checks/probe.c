#include "probe.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int checks, failures;

static FILE *open_file(const char *folder, const char *name, const char *mode)
{
    char path[256];

    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, mode);

    if (!file)
        err(2, "%s", path);
    return file;
}

long read_pmu_file(const char *name, int base)
{
    FILE *file = open_file("/sys/bus/event_source/devices/intel_pt", name, "r");
    char text[32];

    if (!fgets(text, sizeof text, file))
        err(2, "%s", name);
    fclose(file);
    return strtol(text, NULL, base);
}

void set_parameter(const char *name, const char *value)
{
    FILE *file = open_file("/sys/module/virtual_pt/parameters", name, "w");

    if (fputs(value, file) == EOF || fclose(file))
        err(2, "%s", name);
}

struct perf_event_attr pt_attr(uint64_t config)
{
    return (struct perf_event_attr){
        .type = read_pmu_file("type", 10),
        .size = sizeof(struct perf_event_attr),
        .config = config,
        .disabled = 1,
        .exclude_kernel = 1,
    };
}

int open_event(struct perf_event_attr attr, int pid, int cpu, int leader)
{
    int fd = syscall(SYS_perf_event_open, &attr, pid, cpu, leader, 0);

    return fd < 0 ? -errno : fd;
}

int try_open(struct perf_event_attr attr, int pid, int cpu, int leader)
{
    int fd = open_event(attr, pid, cpu, leader);

    return fd < 0 ? fd : close(fd);
}

void expect(const char *what, long actual, long expected)
{
    checks++;
    if (actual == expected)
        return;
    failures++;
    printf("FAILED %s: got %ld, expected %ld\n", what, actual, expected);
}

int finish(void)
{
    printf("%d of %d PMU checks passed\n", checks - failures, checks);
    return failures > 0;
}
