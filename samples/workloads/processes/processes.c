/* Threads that migrate, libraries that share an address, tail calls, the vDSO, fork and exec. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "marker.h"

enum {
    HOPS = 20,
    LOADS = 3,
    ROUNDS = 50
};

MARKER(mark_north_moved)
MARKER(mark_south_moved)
MARKER(mark_east_moved)
MARKER(mark_joined)
MARKER(mark_unloaded)
MARKER(mark_clock_read)
MARKER(mark_in_last_tail)
MARKER(mark_after_tails)
MARKER(mark_parent_forked)
MARKER(mark_child_forked)
MARKER(mark_child_returned)
MARKER(mark_child_reaped)

FRAME void move_to_cpu(int cpu)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    REQUIRE(sched_setaffinity(0, sizeof set, &set) == 0);
}

/* Changes CPU under `depth` frames of itself, which therefore return in another CPU's ring. */
FRAME void hop(int depth, int cpu, void (*marker)(void))
{
    if (depth > 1) {
        hop(depth - 1, cpu, marker);
        return;
    }
    move_to_cpu(cpu);
    sched_yield();
    marker();
}

#define HOPPING_THREAD(name, depth, marker)                                                        \
    FRAME void *name(void *unused)                                                                 \
    {                                                                                              \
        for (int i = 0; i < HOPS; i++)                                                             \
            hop(depth, (i + depth) % 2, marker);                                                   \
        return NULL;                                                                               \
    }

HOPPING_THREAD(north_thread, 1, mark_north_moved)
HOPPING_THREAD(south_thread, 2, mark_south_moved)
HOPPING_THREAD(east_thread, 3, mark_east_moved)

FRAME void run_threads(void)
{
    void *(*const bodies[])(void *) = {north_thread, south_thread, east_thread};
    pthread_t threads[3];

    for (int i = 0; i < 3; i++)
        REQUIRE(pthread_create(&threads[i], NULL, bodies[i], NULL) == 0);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    mark_joined();
}

/* Returns the address at which the library was loaded. */
FRAME void *use_library(const char *file, const char *function)
{
    void *library = dlopen(file, RTLD_LAZY);
    Dl_info info;

    REQUIRE(library);
    unsigned (*entry)(unsigned) = dlsym(library, function);

    REQUIRE(entry && dladdr(entry, &info));
    entry(27);
    dlclose(library);
    mark_unloaded();
    return info.dli_fbase;
}

FRAME void run_libraries(void)
{
    for (int i = 0; i < LOADS; i++)
        REQUIRE(use_library("libsum.so", "sum_entry") == use_library("libhail.so", "hail_entry"));
}

FRAME void read_clock(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    mark_clock_read();
}

/* A direct tail call, an indirect one, and one through the PLT. */
FRAME TAIL_CALLING pid_t last_tail(void)
{
    mark_in_last_tail();
    return getppid();
}

FRAME TAIL_CALLING pid_t middle_tail(pid_t (*next)(void)) { return next(); }

FRAME TAIL_CALLING pid_t first_tail(void) { return middle_tail(last_tail); }

FRAME void run_short_calls(void)
{
    for (int i = 0; i < ROUNDS; i++) {
        read_clock();
        first_tail();
        mark_after_tails();
    }
}

FRAME pid_t fork_child(void)
{
    pid_t child = fork();

    REQUIRE(child >= 0);
    if (child)
        mark_parent_forked();
    else
        mark_child_forked();
    return child;
}

FRAME void run_child(void)
{
    pid_t child = fork_child();
    int status;

    if (!child) {
        mark_child_returned();
        execlp("successor", "successor", NULL);
        _exit(1);
    }
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    mark_child_reaped();
}

int main(void)
{
    run_threads();
    run_libraries();
    run_short_calls();
    run_child();
    return 0;
}
