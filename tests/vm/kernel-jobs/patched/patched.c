/* Runs two kernel paths before, while and after the kernel has patched them: a tracepoint's static
 * key and static call, and the ftrace site of one system call. */
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "marker.h"

#define TRACEFS "/sys/kernel/tracing/"

enum {
    ROUNDS = 10
};

MARKER(mark_before_patch)
MARKER(mark_while_patched)
MARKER(mark_after_patch)

FRAME void write_setting(const char *path, const char *value)
{
    int fd = open(path, O_WRONLY);

    REQUIRE(fd >= 0 && write(fd, value, strlen(value)) > 0);
    close(fd);
}

FRAME void rename_self(void) { prctl(PR_SET_NAME, "patched"); }

FRAME void set_mask(void) { umask(022); }

FRAME void run_paths(void (*marker)(void))
{
    for (int round = 0; round < ROUNDS; round++) {
        rename_self();
        set_mask();
        marker();
    }
}

FRAME void run_patched(void)
{
    write_setting(TRACEFS "events/task/task_rename/enable", "1");
    write_setting(TRACEFS "current_tracer", "function");
    run_paths(mark_while_patched);
    write_setting(TRACEFS "current_tracer", "nop");
    write_setting(TRACEFS "events/task/task_rename/enable", "0");
}

int main(void)
{
    run_paths(mark_before_patch);
    run_patched();
    run_paths(mark_after_patch);
    return 0;
}
