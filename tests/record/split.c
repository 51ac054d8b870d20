// Spends three quarters of its CPU time under `heavy`, and logs the time of day in between.
#include <stdio.h>
#include <time.h>

static double seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

__attribute__((noinline)) int spin(double duration)
{
    volatile int turns = 0;
    for (double end = seconds(CLOCK_THREAD_CPUTIME_ID) + duration;
         seconds(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int i = 0; i < 200000; i++)
            turns = i;
    return turns;
}

__attribute__((noinline)) int heavy(void) { return spin(0.6) + 1; }

__attribute__((noinline)) int light(void) { return spin(0.2) + 2; }

int main(void)
{
    int result = heavy();
    printf("%.6f\n", seconds(CLOCK_REALTIME));
    return result + light() == 0;
}
