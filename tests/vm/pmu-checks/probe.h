/* Small wrappers over perf_event_open that return a negative errno, and the tally of checks. */
#ifndef PROBE_H
#define PROBE_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    SELF = 0,
    ANY = -1,
    PAGE = 4096
};

/* A disabled, user-only PT event. */
struct perf_event_attr pt_attr(uint64_t config);
int open_event(struct perf_event_attr attr, int pid, int cpu, int leader);

/* Opens an event and closes it again. Returns 0 or the error. */
int try_open(struct perf_event_attr attr, int pid, int cpu, int leader);

long read_pmu_file(const char *name, int base);
void set_parameter(const char *name, const char *value);

void expect(const char *what, long actual, long expected);
/* Prints the tally, and returns the exit status. */
int finish(void);

#endif
