/* A program for check-profiles to optimise: skewed branches and a callback from libc. */
#include <stdio.h>
#include <stdlib.h>

enum {
    NUMBERS = 3000
};

__attribute__((noinline)) static int steps(unsigned long number)
{
    int count = 0;
    for (; number != 1; count++) {
        if (number > 1000000)
            fflush(stdout);
        number = number % 2 ? 3 * number + 1 : number / 2;
    }
    return count;
}

static int compare(const void *one, const void *other)
{
    return *(const int *)one - *(const int *)other;
}

int main(void)
{
    static int counts[NUMBERS];
    for (int i = 0; i < NUMBERS; i++)
        counts[i] = steps(i + 1);
    qsort(counts, NUMBERS, sizeof *counts, compare);
    printf("%d %d\n", counts[NUMBERS / 2], counts[NUMBERS - 1]);
    return 0;
}
