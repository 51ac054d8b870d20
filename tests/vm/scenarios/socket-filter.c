/* socket-filter NAME [COMMAND...]: loads a BPF program under NAME and attaches it to a socket. With
 * a command, executes that with the socket open. Without, sends packets through both programs. */
#include <linux/bpf.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (perror(#condition), _exit(99)))

enum {
    INHERITED_SOCKET = 100,
    PACKETS = 5
};

/* Returns the sending end. The receiving end, which has the filter, stays open. */
static int filtered_socket(const char *name)
{
    const struct bpf_insn accept_one_byte[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0, .imm = 1},
        {.code = BPF_JMP | BPF_EXIT},
    };
    static union bpf_attr load = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .insn_cnt = 2};
    int ends[2], program;

    load.insns = (unsigned long)accept_one_byte;
    load.license = (unsigned long)"MIT";
    strncpy(load.prog_name, name, sizeof load.prog_name - 1);
    REQUIRE((program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load)) >= 0);
    REQUIRE(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    REQUIRE(setsockopt(ends[1], SOL_SOCKET, SO_ATTACH_BPF, &program, sizeof program) == 0);
    return ends[0];
}

int main(int argc, char **argv)
{
    REQUIRE(argc > 1);
    int own_socket = filtered_socket(argv[1]);

    if (argc > 2) {
        REQUIRE(dup2(own_socket, INHERITED_SOCKET) == INHERITED_SOCKET);
        REQUIRE(execvp(argv[2], argv + 2) == 0);
    }
    for (int i = 0; i < PACKETS; i++)
        REQUIRE(write(INHERITED_SOCKET, "x", 1) == 1 && write(own_socket, "x", 1) == 1);
    return 0;
}
