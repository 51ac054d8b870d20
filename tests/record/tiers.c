/* Writes a perf map as V8 would, prints where `handle` is now, and then calls that for ever. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    SIZE = 64,
    RET = 0xc3
};

int main(void)
{
    static char bytecode[SIZE];
    char path[32], *code = mmap(NULL, 3 * SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *overwritten = code, *outdated = code + SIZE, *current = code + 2 * SIZE;

    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%p %x JS:~handle app.js:3:9\n", bytecode, SIZE);
    fprintf(map, "%p %x JS:^handle app.js:3:9\n", overwritten, SIZE);
    fprintf(map, "%p %x JS:*handle app.js:3:9\n", outdated, SIZE);
    fprintf(map, "%p %x JS:*handler app.js:8:9\n", overwritten, SIZE);
    fprintf(map, "%p %x JS:*handle app.js:3:9\n", current, SIZE);
    fclose(map);
    memset(code, RET, 3 * SIZE);
    dprintf(STDOUT_FILENO, "%p\n", current);
    for (;; usleep(1000))
        ((void (*)(int))current)(42);
}
