/* 10,000 marked requests, which the main thread begins and one of three workers ends.
 *
 * It reads the clock on both sides of each marker, and writes two 64-bit words for each request to
 * standard output: the least and the most nanoseconds that it can have taken. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

#include "ptrace_rs.h"

enum {
    REQUESTS = 10000,
    WORKERS = 3,
    BATCH = 20,
    SLOW_REQUEST = 7779
};

static struct {
    uint64_t least, most;
} bounds[REQUESTS];
static sem_t queued, done;
static unsigned next;

__attribute__((noipa)) static void reindex(unsigned rounds)
{
    for (volatile unsigned round = 0; round < rounds; round++) {
    }
}

static void *work(void *unused)
{
    for (;;) {
        sem_wait(&queued);
        unsigned id = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED);
        if (id == SLOW_REQUEST) {
            ptrace_rs_resume("order", id);
            ptrace_rs_instant("stale index", id);
            reindex(4000000);
        }
        bounds[id].least += ptrace_rs_now();
        ptrace_rs_end("order", id);
        bounds[id].most += ptrace_rs_now();
        sem_post(&done);
    }
    return unused;
}

int main(void)
{
    pthread_t worker;

    sem_init(&queued, 0, 0);
    sem_init(&done, 0, 0);
    for (int count = 0; count < WORKERS; count++)
        pthread_create(&worker, NULL, work, NULL);
    for (unsigned id = 0; id < REQUESTS; id++) {
        bounds[id].most = -ptrace_rs_now();
        ptrace_rs_begin("order", id);
        bounds[id].least = -ptrace_rs_now();
        sem_post(&queued);
        if (id % BATCH == BATCH - 1)
            for (int count = 0; count < BATCH; count++)
                sem_wait(&done);
    }
    return fwrite(bounds, sizeof bounds, 1, stdout) != 1;
}
