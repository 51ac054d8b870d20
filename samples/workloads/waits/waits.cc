// A server is held up in seven ways, one after another, while four threads are busy with locks of
// their own. Each serve_* function is called 25 times, and every fifth call is the slow one that
// causes.tsv describes. rust-waits is the same program in Rust.
#include <atomic>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <shared_mutex>
#include <thread>

#include <fcntl.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "marker.h"

enum {
    CALLS = 25,
    SLOW_EVERY = 5,
    SLOW_CALLS = CALLS / SLOW_EVERY
};
// A round takes some 130 instructions, so in the emulator these take 1 ms, 200 us and 10 us.
enum {
    LONG_WORK = 24000,
    SOME_WORK = 4800,
    SHORT_WORK = 240
};

struct Cue {
    sem_t count;

    Cue() { sem_init(&count, 0, 0); }
    void give() { sem_post(&count); }
    void await() { sem_wait(&count); }
};

MARKER(mark_done)

static pid_t server;
static volatile long total;

__attribute__((always_inline)) static inline void work(int rounds)
{
    for (int round = 0; round < rounds; round++)
        __asm__ volatile(".rept 128\n nop\n .endr");
}

static bool is_slow(int call) { return call % SLOW_EVERY == 0; }

// So that a wait is certain, however the threads are scheduled.
FRAME void await_sleep(pid_t thread)
{
    char path[32], status[128] = "";

    snprintf(path, sizeof path, "/proc/%d/stat", thread);
    for (;; usleep(50)) {
        int file = open(path, O_RDONLY);
        REQUIRE(read(file, status, sizeof status - 1) > 0);
        close(file);
        if (strstr(status, ") S "))
            return;
    }
}

static void run_on(int first_cpu, int last_cpu)
{
    cpu_set_t cpus = {};

    for (int cpu = first_cpu; cpu <= last_cpu; cpu++)
        CPU_SET(cpu, &cpus);
    REQUIRE(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
}

template <typename Body> static std::jthread start(const char *name, Body body)
{
    return std::jthread([=] {
        prctl(PR_SET_NAME, name);
        run_on(0, 1);
        body();
    });
}

// A thread that does `job` each time that it is cued.
static std::jthread start_helper(const char *name, Cue &cue, void (*job)())
{
    return start(name, [&cue, job] {
        for (int round = 0; round < SLOW_CALLS; round++) {
            cue.await();
            job();
        }
    });
}

static Cue begin_job, job_has_begun;

// Each slow call comes once the helper that `begin_job` cues has begun.
static void serve_all(void (*serve)())
{
    for (int call = 1; call <= CALLS; call++) {
        if (is_slow(call)) {
            begin_job.give();
            job_has_begun.await();
        }
        serve();
    }
}

__attribute__((always_inline)) static inline void hold_up_server()
{
    job_has_begun.give();
    await_sleep(server);
    work(LONG_WORK);
}

// A mutex.
static std::mutex book;

FRAME void compact_book() { hold_up_server(); }

FRAME void housekeeping()
{
    std::lock_guard guard(book);
    compact_book();
}

FRAME void update_book()
{
    std::lock_guard guard(book);
    total = total + 1;
}

FRAME void serve_mutex() { update_book(); }

// A reader-writer lock.
static std::shared_mutex prices;

FRAME void recompute_prices() { hold_up_server(); }

FRAME void reprice()
{
    std::unique_lock guard(prices);
    recompute_prices();
}

FRAME void read_prices()
{
    std::shared_lock guard(prices);
    total = total + 1;
}

FRAME void serve_rwlock() { read_prices(); }

// A condition variable. Each batch of jobs runs out just before a slow call.
static std::mutex queue;
static std::condition_variable has_jobs;
static int jobs = SLOW_EVERY - 1;

FRAME void prepare_jobs() { hold_up_server(); }

FRAME void produce()
{
    prepare_jobs();
    std::unique_lock guard(queue);
    jobs += SLOW_EVERY;
    guard.unlock();
    has_jobs.notify_one();
}

FRAME void take_job()
{
    std::unique_lock guard(queue);
    has_jobs.wait(guard, [] { return jobs > 0; });
    jobs--;
}

FRAME void serve_condvar() { take_job(); }

// A pipe between processes. Each batch of replies runs out just before a slow call.
static int requests[2], replies[2];

FRAME void render_replies()
{
    await_sleep(server);
    work(LONG_WORK);
}

FRAME void answer()
{
    char batch[SLOW_EVERY] = {};

    render_replies();
    REQUIRE(write(replies[1], batch, sizeof batch) == sizeof batch);
}

FRAME void read_reply()
{
    char reply;

    REQUIRE(read(replies[0], &reply, 1) == 1);
}

FRAME void serve_pipe() { read_reply(); }

static pid_t start_backend()
{
    char bytes[SLOW_EVERY - 1] = {};

    REQUIRE(pipe(requests) == 0 && pipe(replies) == 0);
    REQUIRE(write(replies[1], bytes, sizeof bytes) == sizeof bytes);
    if (pid_t backend = fork())
        return backend;
    prctl(PR_SET_NAME, "backend");
    close(requests[1]);
    while (read(requests[0], bytes, 1) == 1)
        answer();
    _Exit(0);
}

// A chain: the server waits for the indexer, which waits for the archiver.
static std::mutex search_index, log_file;
static Cue begin_indexing;
static std::atomic<pid_t> indexer;

FRAME void compress_log()
{
    begin_indexing.give();
    while (!indexer)
        usleep(50);
    await_sleep(indexer.exchange(0));
    await_sleep(server);
    work(LONG_WORK);
}

FRAME void rotate_log()
{
    std::lock_guard guard(log_file);
    compress_log();
}

FRAME void write_log()
{
    std::lock_guard guard(log_file);
    total = total + 1;
}

FRAME void reindex()
{
    std::lock_guard guard(search_index);
    job_has_begun.give();
    indexer = gettid();
    write_log();
}

FRAME void update_index()
{
    std::lock_guard guard(search_index);
    total = total + 1;
}

FRAME void serve_chain() { update_index(); }

// A timer.
FRAME void back_off() { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }

FRAME void serve_timer(int call)
{
    if (is_slow(call))
        back_off();
}

// A neighbour on the server's CPU, which outranks it and wakes up in the middle of a call.
static std::atomic<bool> is_summing;

FRAME void multiply_matrices() { work(LONG_WORK); }

FRAME void crunch()
{
    sched_param priority = {1};

    run_on(0, 0);
    REQUIRE(sched_setscheduler(0, SCHED_FIFO, &priority) == 0);
    job_has_begun.give();
    while (!is_summing)
        usleep(50);
    multiply_matrices();
}

FRAME void checksum()
{
    is_summing = true;
    work(SOME_WORK);
    is_summing = false;
}

FRAME void serve_neighbour() { checksum(); }

// The busy threads block and wake one another in all the same ways.
static std::atomic<bool> is_done;
static std::mutex counters, mailbox;
static std::shared_mutex settings;
static std::condition_variable has_mail;
static int letters, ticks[2];

template <typename Lock> static void hold(Lock &lock)
{
    std::lock_guard guard(lock);
    work(SHORT_WORK);
    usleep(100);
}

FRAME void post_letter()
{
    std::unique_lock guard(mailbox);
    letters++;
    guard.unlock();
    has_mail.notify_one();
}

FRAME void keep_busy()
{
    while (!is_done) {
        hold(counters);
        post_letter();
        hold(settings);
        REQUIRE(write(ticks[1], "", 1) == 1);
    }
}

FRAME void read_letters()
{
    for (std::unique_lock guard(mailbox); !is_done; letters = 0)
        has_mail.wait(guard, [] { return letters > 0; });
}

FRAME void count_ticks()
{
    for (char tick; read(ticks[0], &tick, 1) == 1;)
        work(SHORT_WORK);
}

static void serve_against(const char *helper, void (*job)(), void (*serve)())
{
    std::jthread thread = start_helper(helper, begin_job, job);
    serve_all(serve);
}

static void serve_everything(pid_t backend)
{
    serve_against("janitor", housekeeping, serve_mutex);
    serve_against("repricer", reprice, serve_rwlock);
    serve_against("producer", produce, serve_condvar);
    for (int call = 1; call <= CALLS; call++) {
        REQUIRE(!is_slow(call) || write(requests[1], "", 1) == 1);
        serve_pipe();
    }
    close(requests[1]);
    REQUIRE(waitpid(backend, nullptr, 0) == backend);
    std::jthread middle = start_helper("indexer", begin_indexing, reindex);
    serve_against("archiver", rotate_log, serve_chain);
    for (int call = 1; call <= CALLS; call++)
        serve_timer(call);
    serve_against("neighbour", crunch, serve_neighbour);
}

int main()
{
    server = getpid();
    prctl(PR_SET_NAME, "server");
    pid_t backend = start_backend();
    run_on(0, 0);

    REQUIRE(pipe(ticks) == 0);
    std::jthread readers[] = {start("letters", read_letters), start("ticks", count_ticks)};
    {
        std::jthread writers[] = {start("busy-0", keep_busy), start("busy-1", keep_busy)};
        serve_everything(backend);
        is_done = true;
    }
    post_letter();
    close(ticks[1]);
    mark_done();
}
