/* bursts COUNT: a program to record. Conditional branches alternate with indirect calls, and it
 * sleeps between bursts of them so that the recorder can empty a small ring. */
#include <stdlib.h>
#include <unistd.h>

enum {
    CALLS_PER_BURST = 2000,
    SLEEP_MICROSECONDS = 2000
};

static volatile int sink;

__attribute__((noipa)) void callee(void) { sink++; }

int main(int argc, char **argv)
{
    void (*volatile call)(void) = callee;

    for (int bursts = atoi(argv[1]); bursts > 0; bursts--) {
        usleep(SLEEP_MICROSECONDS);
        for (int i = 0; i < CALLS_PER_BURST; i++)
            call();
    }
    return 0;
}
