/* The recorder's test subject. It carries out its arguments one by one, so that each test's command
 * line says what the trace must hold. A step is NAME or NAME=VALUE; `run_step` lists them. */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ptrace_rs.h"

#define REQUIRE(condition) ((condition) ? (void)0 : (perror(#condition), _exit(99)))
#define FUNCTION __attribute__((noipa))
#define EMPTY(name)                                                                                \
    FUNCTION void name(long first, long second)                                                    \
    {                                                                                              \
        __asm__ volatile("" : : "r"(first), "r"(second));                                          \
    }

enum {
    REQUESTS = 100,
    SLOW_REQUEST_US = 400000
};

EMPTY(alpha)
EMPTY(beta)
EMPTY(gamma_ray)
EMPTY(request_begin)
EMPTY(request_end)
EMPTY(magic_trace_stop_indicator)
void in_linked(long number, long seven);

static volatile long sink;
static int *volatile nowhere;
static char **next_step;
static pthread_t background;
static pthread_barrier_t release;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static inline __attribute__((always_inline)) void inlined_away(long number)
{
    sink = number; /* the line that tests break at */
}

FUNCTION void outer(long number, long seven)
{
    inlined_away(number);
    alpha(number, seven);
    sink = seven;
}

/* The arguments are the call's number, from 0, and 7. */
FUNCTION void repeat(void (*function)(long, long), long count)
{
    for (long number = 0; number < count; number++)
        function(number, 7);
}

FUNCTION void read_clock(long number, long seven) { sink = ptrace_rs_now(); }

FUNCTION void contend(long number, long seven)
{
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    sink = seven;
}

/* Called only to fill rings. */
EMPTY(filler)

/* Asks the recorder something through the FIFOs in this folder, and waits for the answer. */
FUNCTION void control(const char *command)
{
    static int commands, acks;
    char answer[3];

    if (!commands) {
        REQUIRE((commands = open("control", O_WRONLY)) > 0);
        REQUIRE((acks = open("ack", O_RDONLY)) > 0);
    }
    char line[16] = {0};
    size_t length = strnlen(command, sizeof line - 1);

    memcpy(line, command, length);
    line[length++] = '\n';
    REQUIRE(write(commands, line, length) == (ssize_t)length);
    REQUIRE(read(acks, answer, sizeof answer) == sizeof answer && !memcmp(answer, "ok\n", 3));
}

FUNCTION void bracketed(long number, long seven)
{
    control("resume");
    alpha(number, seven);
    control("pause");
    beta(number, seven);
}

FUNCTION void serve_requests(long slow_one)
{
    for (long number = 0; number < REQUESTS; number++) {
        uint64_t start = ptrace_rs_now();

        request_begin(number, 0);
        if (number == slow_one)
            usleep(SLOW_REQUEST_US);
        request_end(number, 1);
        ptrace_rs_trigger_if_slower(start, SLOW_REQUEST_US / 2 * 1000L, number);
    }
}

/* Keeps its CPU busy, and makes hardly any trace. */
FUNCTION void spin(long milliseconds)
{
    uint64_t end = ptrace_rs_now() + milliseconds * 1000000;

    while (ptrace_rs_now() < end)
        for (int i = 0; i < 20; i++)
            __asm__ volatile(".rept 2000; nop; .endr");
}

/* Sleeps for as many milliseconds as its first argument says. */
FUNCTION void planted(long milliseconds, long seven)
{
    usleep(milliseconds * 1000);
    sink = seven;
}

/* `pid` 0 is this thread. */
FUNCTION void run_on_cpu(pid_t pid, int cpu)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    REQUIRE(sched_setaffinity(pid, sizeof set, &set) == 0);
}

FUNCTION void use_plugin(const char *step, const char *value)
{
    static void *plugin;

    if (!strcmp(step, "load"))
        REQUIRE((plugin = dlopen(value, RTLD_NOW)));
    else if (!strcmp(step, "unload"))
        REQUIRE(dlclose(plugin) == 0);
    else
        ((void (*)(long))dlsym(plugin, "run_plugin"))(atol(value));
}

/* Two processes, on CPUs 0 and 1, take turns through pipes: one calls alpha and the other beta. */
FUNCTION void ping_pong(long rounds)
{
    int there[2], back[2];
    char byte = 0;

    REQUIRE(pipe(there) == 0 && pipe(back) == 0);
    int is_child = fork() == 0;

    run_on_cpu(0, is_child);
    for (long round = 0; round < rounds; round++) {
        if (is_child)
            REQUIRE(read(there[0], &byte, 1) == 1);
        (is_child ? beta : alpha)(round, 7);
        REQUIRE(write(is_child ? back[1] : there[1], &byte, 1) == 1);
        if (!is_child)
            REQUIRE(read(back[0], &byte, 1) == 1);
    }
    if (is_child)
        _exit(0);
    wait(NULL);
}

/* Meets the test at a FIFO: `tell` writes this thread's id to it, and `await` reads a line. */
FUNCTION void meet(const char *fifo, int tells)
{
    FILE *file = fopen(fifo, tells ? "w" : "r");

    REQUIRE(file);
    if (tells)
        fprintf(file, "%d\n", gettid());
    else
        REQUIRE(fgetc(file) != EOF);
    fclose(file);
}

/* Stops the recorder, and waits until it has stopped. */
FUNCTION void freeze_parent(void)
{
    char path[32], state = 0;

    snprintf(path, sizeof path, "/proc/%d/stat", getppid());
    REQUIRE(kill(getppid(), SIGSTOP) == 0);
    while (state != 'T') {
        FILE *stat = fopen(path, "r");

        REQUIRE(stat && fscanf(stat, "%*d %*s %c", &state) == 1);
        fclose(stat);
        sched_yield();
    }
}

static void *call_beta_when_released(void *unused)
{
    pthread_barrier_wait(&release);
    beta(0, 7);
    pthread_barrier_wait(&release);
    return unused;
}

/* The threads are spread out in time, and wait for `join-spawned`. */
static void spawn_threads(long count)
{
    pthread_t thread;

    pthread_barrier_init(&release, NULL, count + 1);
    while (count-- > 0) {
        REQUIRE(pthread_create(&thread, NULL, call_beta_when_released, NULL) == 0);
        usleep(100);
    }
}

static void *do_nothing(void *unused) { return unused; }

/* Creates and joins threads one after another, and says how long each took. */
static void churn(long count)
{
    uint64_t start = ptrace_rs_now();
    pthread_t thread;

    for (long number = 0; number < count; number++)
        REQUIRE(pthread_create(&thread, NULL, do_nothing, NULL) == 0 &&
                !pthread_join(thread, NULL));
    fprintf(stderr, "a thread took %ld ns\n", (long)(ptrace_rs_now() - start) / count);
}

static void run_step(char *step);

/* Steps joined by + are one argument, and so can be given to another thread or process. */
static void *run_steps(void *steps)
{
    for (char *step, *rest = steps; (step = strsep(&rest, "+"));)
        run_step(step);
    return NULL;
}

static void run_again_and_again(long count)
{
    const char *steps = *next_step++;

    while (count-- > 0) {
        char *copy = strdup(steps);

        run_steps(copy);
        free(copy);
    }
}

static void run_elsewhere(const char *step)
{
    char *steps = *next_step++;
    pthread_t thread;

    if (!strcmp(step, "background")) {
        REQUIRE(pthread_create(&background, NULL, run_steps, steps) == 0);
    } else if (!strcmp(step, "thread")) {
        REQUIRE(pthread_create(&thread, NULL, run_steps, steps) == 0);
        pthread_join(thread, NULL);
    } else if (fork() == 0) {
        run_steps(steps);
        _exit(0);
    } else {
        wait(NULL);
    }
}

static void run_step(char *value)
{
    static const struct {
        const char *step;
        void (*function)(long, long);
    } repeated[] = {
        {"alpha", alpha},         {"beta", beta},        {"gamma", gamma_ray},
        {"outer", outer},         {"filler", filler},    {"linked", in_linked},
        {"bracketed", bracketed}, {"clock", read_clock}, {"magic", magic_trace_stop_indicator},
    };
    const char *step = strsep(&value, "=");
    long number = value ? atol(value) : 1;

#define IS(name) !strcmp(step, name)
    for (size_t i = 0; i < sizeof repeated / sizeof *repeated; i++)
        if (IS(repeated[i].step))
            return repeat(repeated[i].function, number);
    if (IS("hot"))
        repeat(alpha, __LONG_MAX__);
    else if (IS("requests"))
        serve_requests(number);
    else if (IS("ping-pong"))
        ping_pong(number);
    else if (IS("load") || IS("plugin") || IS("unload"))
        use_plugin(step, value);
    else if (IS("thread") || IS("background") || IS("fork"))
        run_elsewhere(step);
    else if (IS("times"))
        run_again_and_again(number);
    else if (IS("join"))
        pthread_join(background, NULL);
    else if (IS("spawn"))
        spawn_threads(number);
    else if (IS("join-spawned"))
        pthread_barrier_wait(&release), pthread_barrier_wait(&release);
    else if (IS("exec"))
        REQUIRE(execvp(*next_step, next_step) == 0);
    else if (IS("cpu"))
        run_on_cpu(0, number);
    else if (IS("parent-cpu"))
        run_on_cpu(getppid(), number);
    else if (IS("realtime"))
        REQUIRE(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1}) == 0);
    else if (IS("spin-ms"))
        spin(number);
    else if (IS("planted"))
        planted(number, 7);
    else if (IS("lock"))
        REQUIRE(pthread_mutex_lock(&mutex) == 0);
    else if (IS("unlock"))
        REQUIRE(pthread_mutex_unlock(&mutex) == 0);
    else if (IS("contend"))
        repeat(contend, number);
    else if (IS("churn"))
        churn(number);
    else if (IS("cd"))
        REQUIRE(chdir(value) == 0);
    else if (IS("user"))
        REQUIRE(setgid(number) == 0 && setuid(number) == 0);
    else if (IS("control"))
        control(value);
    else if (IS("tell") || IS("await"))
        meet(value, IS("tell"));
    else if (IS("signal-parent"))
        kill(getppid(), number);
    else if (IS("freeze-parent"))
        freeze_parent();
    else if (IS("sleep-ms"))
        usleep(number * 1000);
    else if (IS("grace-period"))
        REQUIRE(syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) == 0);
    else if (IS("crash"))
        *nowhere = 0;
    else if (IS("idle"))
        pause();
    else if (IS("exit"))
        exit(number);
    else
        REQUIRE(IS("ignore"));
}

int main(int argc, char **argv)
{
    for (next_step = argv + 1; *next_step;)
        run_steps(*next_step++);
    return 0;
}
