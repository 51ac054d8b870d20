/* Three functions are called 10,000 times each, and each has one slow call, with its own cause. */
#define _GNU_SOURCE
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "marker.h"

/* Calls are counted from 1. */
enum {
    CALLS = 10000,
    RARE_CALL = 4242,
    FAULTING_CALL = 6401,
    PREEMPTED_CALL = 7777,
    PAGE = 4096,
    TIERS = 2048
};

struct entry {
    long words[8];
};

MARKER(mark_after_prices)
MARKER(mark_after_journal)
MARKER(mark_after_publishing)

static volatile long tiers[TIERS], total;
static int mailboxes[CALLS + 1];

FRAME long add_tax(long price) { return price + price / 5; }

FRAME void rebuild_tiers(void)
{
    for (int tier = 0; tier < TIERS; tier++)
        tiers[tier] = tier * 3 + 1;
}

/* A rare branch. */
FRAME long price_order(int order)
{
    long price = 0;

    for (int item = 0; item < 8; item++)
        price += tiers[(order + item) % TIERS];
    if (order == RARE_CALL)
        rebuild_tiers();
    return add_tax(price);
}

/* A page fault, on the same path as every other call. */
FRAME void journal_order(volatile struct entry *entry, int order)
{
    for (int word = 0; word < 8; word++)
        entry->words[word] = order;
}

/* Preemption, on the same path too: one mailbox has a reader, and it outranks the caller. */
FRAME void publish_order(int order)
{
    syscall(SYS_futex, &mailboxes[order], FUTEX_WAKE_PRIVATE, 1);
}

FRAME void *audit(void *unused)
{
    syscall(SYS_futex, &mailboxes[PREEMPTED_CALL], FUTEX_WAIT_PRIVATE, 0, NULL);
    for (int line = 0; line < 30000; line++)
        total += line;
    return unused;
}

FRAME pthread_t start_auditor(void)
{
    pthread_t auditor;
    pthread_attr_t attributes;

    pthread_attr_init(&attributes);
    pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
    pthread_attr_setschedpolicy(&attributes, SCHED_FIFO);
    pthread_attr_setschedparam(&attributes, &(struct sched_param){1});
    REQUIRE(pthread_create(&auditor, &attributes, audit, NULL) == 0);
    REQUIRE(pthread_setname_np(auditor, "auditor") == 0);
    return auditor;
}

/* All of it is in memory, but for the page that the faulting call is the first to touch. */
FRAME struct entry *map_journal(void)
{
    struct entry *journal = mmap(NULL, CALLS * sizeof *journal, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

    REQUIRE(journal != MAP_FAILED);
    REQUIRE(madvise(&journal[FAULTING_CALL - 1], PAGE, MADV_DONTNEED) == 0);
    return journal;
}

int main(void)
{
    cpu_set_t one_cpu = {0};

    CPU_SET(0, &one_cpu);
    REQUIRE(sched_setaffinity(0, sizeof one_cpu, &one_cpu) == 0);
    REQUIRE(mlockall(MCL_CURRENT) == 0);
    struct entry *journal = map_journal();
    pthread_t auditor = start_auditor();

    for (int order = 1; order <= CALLS; order++)
        total += price_order(order);
    mark_after_prices();
    for (int order = 1; order <= CALLS; order++)
        journal_order(&journal[order - 1], order);
    mark_after_journal();
    for (int order = 1; order <= CALLS; order++)
        publish_order(order);
    mark_after_publishing();
    return pthread_join(auditor, NULL);
}
