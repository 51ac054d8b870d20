/* Runs two JIT-compiled socket filters: one loaded before the recording and one during it.
 *
 *     bpf COMMAND...   loads the early filter, and executes the recorder with it open
 *     bpf              is the workload, which inherits it */
#include <linux/bpf.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "marker.h"

enum {
    EARLY_FILTER_FD = 100,
    PACKETS = 20
};

MARKER(mark_early_filtered)
MARKER(mark_late_filtered)

/* The filter keeps `keep` bytes of every packet that is not empty. The kernel names its code after
 * a hash of these instructions, which marks.tsv repeats. */
FRAME int load_filter(const char *name, int keep)
{
    const struct bpf_insn code[] = {
        {.code = BPF_LDX | BPF_MEM | BPF_W, .dst_reg = BPF_REG_0, .src_reg = BPF_REG_1}, /* len */
        {.code = BPF_JMP | BPF_JEQ | BPF_K, .dst_reg = BPF_REG_0, .off = 1},
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0, .imm = keep},
        {.code = BPF_JMP | BPF_EXIT},
    };
    union bpf_attr program;

    memset(&program, 0, sizeof program);
    program.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    program.insns = (unsigned long)code;
    program.insn_cnt = sizeof code / sizeof *code;
    program.license = (unsigned long)"MIT";
    strncpy(program.prog_name, name, sizeof program.prog_name - 1);
    int fd = syscall(SYS_bpf, BPF_PROG_LOAD, &program, sizeof program);

    REQUIRE(fd >= 0);
    return fd;
}

FRAME void pass_packets(int filter, int kept, void (*marker)(void))
{
    char packet[16] = {0};
    int ends[2];

    REQUIRE(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    REQUIRE(setsockopt(ends[1], SOL_SOCKET, SO_ATTACH_BPF, &filter, sizeof filter) == 0);
    for (int i = 0; i < PACKETS; i++) {
        REQUIRE(write(ends[0], packet, sizeof packet) == sizeof packet);
        REQUIRE(read(ends[1], packet, sizeof packet) == kept);
        marker();
    }
}

FRAME void run_early(void) { pass_packets(EARLY_FILTER_FD, 4, mark_early_filtered); }

FRAME void run_late(void)
{
    pass_packets(load_filter("late", 8), 8, mark_late_filtered);
    /* perf asks the kernel for the new code on another thread, and must find it still loaded. */
    usleep(20000);
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        REQUIRE(dup2(load_filter("early", 4), EARLY_FILTER_FD) == EARLY_FILTER_FD);
        execvp(argv[1], argv + 1);
        return 1;
    }
    run_early();
    run_late();
    return 0;
}
