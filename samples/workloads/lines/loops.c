/*
 * Functions with one planted slow call in 1,000, each slow on a known line, and others with
 * known branches, callees and waits. Tests find the lines by the words in their comments.
 */
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>

#define APART __attribute__((noipa))

enum { CALLS = 1000, USUAL_LENGTH = 32, CLUSTER = 40000, CLUSTER_LENGTH = 20000 };

uint32_t digest(const uint8_t *bytes, size_t length); /* iterator.rs */
int exercise(void); /* coverage.c */

static volatile int flag;
static uint8_t bytes[1 << 15];
static uint8_t table[1 << 16];

static inline uint32_t mix(uint32_t hash, uint8_t byte)
{
    return (hash ^ byte) * 16777619; /* inlined */
}

/* The slow call first differs on a line that costs nothing. */
APART uint32_t process(int key, int length)
{
    uint32_t hash = key;
    if (length > 100) /* first difference */
        flag++;
    for (int i = 0; i < 8; i++)
        hash = hash * 31 + bytes[i];
    flag += hash;
    for (int i = 0; i < length; i++) hash = (hash ^ bytes[i]) * 16777619; /* spin */
    return hash;
}

/* One call is slow in each loop. */
APART uint32_t look_up(int key, int length)
{
    if (key < 0)
        return flag++; /* never */
    int slot = key & 0xffff;
    while (table[slot]) slot = (slot + 1) & 0xffff; /* probe */
    uint32_t hash = slot;
    for (int i = 0; i < length; i++) hash = mix(hash, bytes[i]); /* checksum */
    return hash;
}

APART int twice(int value) { return 2 * value; }

APART int negate(int value) { return -value; }

APART int dispatch(int (*operation)(int), int value)
{
    return operation(value) + 1; /* indirect */
}

APART int descend(int depth)
{
    if (depth == 0)
        return process(0, USUAL_LENGTH) & 1; /* bottom */
    flag += descend(depth - 1); /* recursion */
    return flag;
}

APART void doze(void)
{
    struct timespec time = { .tv_nsec = 2000000 };
    long result = SYS_nanosleep;
    __asm__ volatile("syscall" : "+a"(result) : "D"(&time), "S"(0) : "rcx", "r11", "memory"); /* sleep */
}

APART int rest(void)
{
    doze(); /* waits */
    return flag;
}

int main(void)
{
    /* Touching the arrays first keeps page faults out of the calls. */
    for (size_t i = 0; i < sizeof bytes; i += 4096)
        bytes[i] = table[i] = table[sizeof bytes + i] = flag;
    for (int i = 0; i < CLUSTER_LENGTH; i++)
        ((volatile uint8_t *)table)[CLUSTER + i] = 1;
    for (int i = 0; i < CALLS; i++) {
        process(i, i == 500 ? 20000 : USUAL_LENGTH);
        look_up(i == 700 ? CLUSTER : i, i == 300 ? 8000 : USUAL_LENGTH);
        flag = digest(bytes, i == 600 ? 24000 : USUAL_LENGTH);
        dispatch(i % 4 == 0 ? negate : twice, i);
    }
    descend(5);
    rest();
    exercise();
    return 0;
}
