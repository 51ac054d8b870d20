/* Two processes pass a byte back and forth, first on one CPU and then on two. Only the kernel is
 * traced, so the truth names kernel functions. */
#include <sys/wait.h>
#include <unistd.h>

#include "pin.h"

enum {
    ROUNDS = 50
};

static void pong(int in, int out)
{
    char ball;

    for (int round = 0; round < ROUNDS; round++) {
        if (round == ROUNDS / 2)
            pin_to_cpu(1);
        REQUIRE(read(in, &ball, 1) == 1 && write(out, &ball, 1) == 1);
    }
}

static void ping(int in, int out)
{
    char ball = 0;

    for (int round = 0; round < ROUNDS; round++)
        REQUIRE(write(out, &ball, 1) == 1 && read(in, &ball, 1) == 1);
}

int main(void)
{
    int there[2], back[2], status;

    pin_to_cpu(0);
    REQUIRE(pipe(there) == 0 && pipe(back) == 0);
    if (fork() == 0) {
        pong(there[0], back[1]);
        return 0;
    }
    ping(back[0], there[1]);
    REQUIRE(wait(&status) > 0 && status == 0);
    return 0;
}
