/* One CPU takes traps and page faults until its ring has wrapped many times, while the other does
 * so little that its ring reaches much further back. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pin.h"

enum {
    BUSY_ROUNDS = 600,
    QUIET_ROUNDS = 5,
    PAGE_SIZE = 4096
};

MARKER(mark_in_trap)
MARKER(mark_after_trap)
MARKER(mark_after_fault)
MARKER(mark_woken)

FRAME void on_trap(int number) { mark_in_trap(); }

FRAME void take_trap(void)
{
    __asm__ volatile("int3");
    mark_after_trap();
}

FRAME void take_fault(void)
{
    volatile char *page =
        mmap(NULL, PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    REQUIRE(page != MAP_FAILED);
    *page = 1;
    mark_after_fault();
    munmap((void *)page, PAGE_SIZE);
}

FRAME void run_busy(void)
{
    pin_to_cpu(1);
    signal(SIGTRAP, on_trap);
    for (int round = 0; round < BUSY_ROUNDS; round++) {
        take_trap();
        take_fault();
    }
}

FRAME void run_quiet(void)
{
    for (int round = 0; round < QUIET_ROUNDS; round++) {
        usleep(100);
        mark_woken();
    }
}

int main(void)
{
    int status;

    pin_to_cpu(0);
    if (fork() == 0) {
        run_busy();
        return 0;
    }
    run_quiet();
    REQUIRE(wait(&status) > 0 && status == 0);
    return 0;
}
