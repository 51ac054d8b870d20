// A JIT that rewrites its one function, and has a software interrupt in the second version.
//   jit dump   describes the code in a jitdump
//   jit map    names it in a perf map, and asks the recorder for a snapshot of each version
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static const struct {
    const char *name;
    unsigned char code[8];
    int calls;
} versions[] = {
    {"first version", {0x90, 0xff, 0xd7, 0xc3}, 3},              // nop; call *%rdi; ret
    {"second version", {0x74, 0x00, 0xcc, 0xff, 0xd7, 0xc3}, 5}, // jz .+2; int3; call *%rdi; ret
};

__attribute__((noinline)) void callback(void) { __asm__ volatile(""); }

void on_trap(int number) { (void)number; }

static FILE *open_dump(void)
{
    char path[32];
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    FILE *dump = fopen(path, "w+");
    uint32_t header[10] = {0x4a695444, 1, sizeof header, 62, 0, getpid()};
    fwrite(header, sizeof header, 1, dump);
    mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
    return dump;
}

static void add_to_dump(FILE *dump, int version, void *code)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t name_size = strlen(versions[version].name) + 1, pid = getpid(),
             address = (uint64_t)code;
    uint64_t load[] = {(56 + name_size + 8) << 32,
                       now.tv_sec * 1000000000ull + now.tv_nsec,
                       pid << 32 | pid,
                       address,
                       address,
                       8,
                       version};
    fwrite(load, sizeof load, 1, dump);
    fwrite(versions[version].name, name_size, 1, dump);
    fwrite(code, 8, 1, dump);
}

static int take_snapshot(void)
{
    char answer[8];
    return dprintf(open("control", O_WRONLY), "snapshot\n") > 0 &&
           read(open("ack", O_RDONLY), answer, sizeof answer) > 0;
}

int main(int count, char **arguments)
{
    char map_path[32];
    snprintf(map_path, sizeof map_path, "/tmp/perf-%d.map", getpid());
    int has_dump = count > 1 && strcmp(arguments[1], "dump") == 0;
    FILE *log = has_dump ? open_dump() : fopen(map_path, "w");
    void *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGTRAP, on_trap);
    for (int version = 0; version < 2; version++) {
        memcpy(code, versions[version].code, 8);
        if (has_dump)
            add_to_dump(log, version, code);
        else
            fprintf(log, "%p 8 %s\n", code, versions[version].name);
        fflush(log);
        for (int call = 0; call < versions[version].calls; call++)
            ((void (*)(void (*)(void)))code)(callback);
        if (!has_dump && !take_snapshot())
            return 1;
    }
    return 0;
}
