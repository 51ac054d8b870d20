/* Waits for another thread, a timer, an untraced process and the CPU, in that order.
 *
 *   sleepers outsiders     is that process, and takes the CPU; it must run at the same time
 *   sleepers partners=N    only waits for the other thread, N times */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (perror(#condition), _exit(99)))
#define FUNCTION __attribute__((noipa))

static int calls[2], replies[2];
static char byte;

/* On one CPU and at a fixed priority, a thread runs until it blocks. So each wait is certain. */
static void take_turns(int priority)
{
    cpu_set_t cpus;

    REQUIRE(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
    for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus) && seen++)
            CPU_CLR(cpu, &cpus);
    REQUIRE(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
    if (priority > 0)
        REQUIRE(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){priority}) == 0);
}

static int open_fifo(const char *name)
{
    mkfifo(name, 0666);
    return open(name, O_RDWR);
}

static void *partner(void *unused)
{
    prctl(PR_SET_NAME, "partner");
    while (read(calls[0], &byte, 1) == 1) {
        sched_yield();
        REQUIRE(write(replies[1], &byte, 1) == 1);
    }
    return unused;
}

FUNCTION void await_partner(void)
{
    REQUIRE(getppid() >= 0 && write(calls[1], &byte, 1) == 1 && read(replies[0], &byte, 1) == 1);
}

FUNCTION void await_timeout(void) { REQUIRE(poll(NULL, 0, 20) == 0); }

FUNCTION void await_outsider(void)
{
    int asked = open_fifo("asked"), answered = open_fifo("answered");

    REQUIRE(write(asked, &byte, 1) == 1 && read(answered, &byte, 1) == 1);
}

static long cpu_nanoseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void *hog(void *unused)
{
    prctl(PR_SET_NAME, "hog");
    while (cpu_nanoseconds() < 3000000)
        ;
    return unused;
}

static void be_outsiders(void)
{
    int asked = open_fifo("asked"), answered = open_fifo("answered");
    pthread_t thread;

    prctl(PR_SET_NAME, "outsider");
    take_turns(2);
    REQUIRE(read(asked, &byte, 1) == 1 && usleep(20000) == 0 && write(answered, &byte, 1) == 1);
    REQUIRE(pthread_create(&thread, NULL, hog, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

int main(int count, char **arguments)
{
    int rounds = 10;
    pthread_t thread;

    if (count > 1 && strcmp(arguments[1], "outsiders") == 0) {
        be_outsiders();
        return 0;
    }
    REQUIRE(count == 1 || sscanf(arguments[1], "partners=%d", &rounds) == 1);
    take_turns(count == 1);
    REQUIRE(pipe(calls) == 0 && pipe(replies) == 0);
    REQUIRE(pthread_create(&thread, NULL, partner, NULL) == 0);
    while (rounds--)
        await_partner();
    if (count == 1) {
        await_timeout();
        await_outsider();
    }
    return 0;
}
