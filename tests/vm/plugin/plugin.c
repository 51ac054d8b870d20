/* A QEMU plugin that follows the guest's control flow and feeds it to the PT encoder.
 *
 * Arguments: ram=FILE, the file that backs guest memory, and optionally log=FILE.
 * It needs -icount, under which all vCPUs take turns on one thread. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "classify.h"
#include "encoder.h"
#include "guest.h"
#include "qemu.h"
#include "rtit.h"

enum {
    MAX_VCPUS = 16,
    MAX_LAG_TICKS = 16, /* packets trail the true clock by a random amount, which varies the CYCs */
    NMI_VECTOR = 2,
    FIRST_EXTERNAL_VECTOR = 32,
    NOT_A_HANDLER = -1,
    NOT_LOOKED_UP = -2,
};

/* QEMU reuses a translated block at other addresses, so only offsets are kept. */
struct block {
    enum kind ending;
    struct ptwrite ptwrite; /* if that is the ending */
    int vector;             /* the interrupt whose handler starts here */
    unsigned size, count;
    uint16_t offsets[];
};

struct vcpu {
    void *identity;
    struct encoder encoder;
    bool tracing, doorbell_rang, reached_last;
    const struct block *block; /* the one running, not yet encoded */
    uint64_t block_address, block_time;
    uint64_t iret_target; /* of that block, if it ends in an IRET that has begun */
    uint64_t ptwrite_value;
};

int qemu_plugin_version = PLUGIN_API_VERSION;

static struct vcpu vcpus[MAX_VCPUS];
static unsigned vcpu_count;
static struct vcpu *current; /* the vCPU whose block is running, if it is being followed */
static struct guest_ram ram;
static FILE *instruction_log;
static uint64_t plugin_id;
static struct pt_control *waker; /* rang the first doorbell, and waits for an answer */

/* Under -icount, the index that QEMU 10.0 passes to a callback is that of the vCPU that translated
 * the block, not the one running it. Inline operations and scoreboards share the fault. */
static struct vcpu *find_followed_vcpu(void)
{
    for (struct vcpu *vcpu = vcpus; vcpu < vcpus + vcpu_count; vcpu++)
        if ((vcpu->tracing || vcpu->doorbell_rang) && vcpu->identity == current_cpu)
            return vcpu;
    return NULL;
}

struct interrupt_frame {
    uint64_t ip, stack;
};

/* Reads what the CPU has just pushed, given the handler's stack pointer. */
static struct interrupt_frame read_frame(int vector, uint64_t stack)
{
    bool has_error_code =
        vector == 8 || (vector >= 10 && vector <= 14) || vector == 17 || vector == 21;
    uint64_t frame = stack + (has_error_code ? 8 : 0);

    return (struct interrupt_frame){.ip = guest_word(frame), .stack = guest_word(frame + 24)};
}

static int find_vector(const struct pt_control *control, uint64_t address)
{
    for (int vector = 0; vector < 256; vector++)
        if (control->interrupt_handlers[vector] == address)
            return vector;
    return NOT_A_HANDLER;
}

static void log_instructions(const struct vcpu *vcpu, unsigned count)
{
    if (!encoder_is_recording(&vcpu->encoder))
        return;
    vcpu->encoder.control->instructions += count;
    for (unsigned i = 0; instruction_log && i < count; i++) {
        uint64_t entry[] = {vcpu->block_address + vcpu->block->offsets[i],
                            (vcpu->block_time + i) << 8 | (vcpu - vcpus)};

        fwrite_unlocked(entry, sizeof entry, 1, instruction_log);
    }
}

static uint64_t last_address(const struct vcpu *vcpu)
{
    return vcpu->block_address + vcpu->block->offsets[vcpu->block->count - 1];
}

static void encode_ending(struct vcpu *vcpu, uint64_t target)
{
    struct encoder *encoder = &vcpu->encoder;
    uint64_t fall_through = vcpu->block_address + vcpu->block->size;

    switch (vcpu->block->ending) {
    case CONDITIONAL:
        if (target == fall_through)
            encoder_not_taken(encoder);
        else
            encoder_taken(encoder, target);
        break;
    case DIRECT_JUMP:
        encoder_direct(encoder, target);
        break;
    case DIRECT_CALL:
        if (target != fall_through)
            encoder_call(encoder, fall_through);
        encoder_direct(encoder, target);
        break;
    case INDIRECT_CALL:
        encoder_call(encoder, fall_through);
        encoder_indirect(encoder, target);
        break;
    case RETURN:
        encoder_return(encoder, target);
        break;
    case INDIRECT_JUMP:
        encoder_indirect(encoder, target);
        break;
    case FAR_TRANSFER:
    case INTERRUPT_RETURN:
        encoder_far_transfer(encoder, target);
        break;
    case WRITE_CR3:
        encoder_set_cr3(encoder, guest_register(CR3));
        break;
    case PTWRITE:
        encoder_ptwrite(encoder, last_address(vcpu), vcpu->ptwrite_value,
                        vcpu->block->ptwrite.bytes);
        break;
    default:
        break;
    }
}

/* Encodes the block that has just run, given where control stood after it. */
static void retire_block(struct vcpu *vcpu, uint64_t next, bool faulted)
{
    const struct block *block = vcpu->block;
    uint64_t offset = next - vcpu->block_address;
    unsigned count = 0;

    /* Control stays on the last instruction after a fault or one round of a REP, but a RET can
     * also return to itself. */
    if (vcpu->reached_last &&
        (offset != block->offsets[block->count - 1] || (block->ending == RETURN && !faulted))) {
        log_instructions(vcpu, block->count);
        encode_ending(vcpu, next);
        return;
    }
    while (count < block->count - 1 && block->offsets[count] != offset)
        count++;
    log_instructions(vcpu, count);
}

/* An NMI can strike at a handler's first instruction, and its IRET then leads back there. */
static bool was_interrupted(const struct vcpu *vcpu, int vector, uint64_t handler)
{
    return vector != NOT_A_HANDLER && handler != vcpu->iret_target;
}

/* Encodes the block that has just run, and each interrupt that has come since. The last of them has
 * brought control to `handler`, with the stack pointer `stack`. */
static void follow_interrupt(struct vcpu *vcpu, int vector, uint64_t handler, uint64_t stack,
                             uint64_t now)
{
    struct interrupt_frame from = read_frame(vector, stack);
    int earlier = find_vector(vcpu->encoder.control, from.ip);

    if (vector == NMI_VECTOR && was_interrupted(vcpu, earlier, from.ip)) {
        follow_interrupt(vcpu, earlier, from.ip, from.stack, now);
    } else {
        if (vcpu->reached_last && vcpu->block->ending == SOFTWARE_INTERRUPT)
            from.ip = last_address(vcpu);
        retire_block(vcpu, from.ip, vector < FIRST_EXTERNAL_VECTOR && vector != NMI_VECTOR);
        encoder_advance(&vcpu->encoder, now);
    }
    encoder_interrupt(&vcpu->encoder, from.ip, handler);
}

static void follow(struct vcpu *vcpu, struct block *entered, uint64_t ip, uint64_t now)
{
    struct encoder *encoder = &vcpu->encoder;
    uint64_t lag = random() % MAX_LAG_TICKS;
    uint64_t finished = vcpu->block_time + vcpu->block->count;

    if (entered->vector == NOT_LOOKED_UP)
        entered->vector = find_vector(encoder->control, ip);
    /* Time passes between two blocks when the vCPU halts or another one takes its turn. */
    encoder_advance(encoder, (finished < now ? finished : now) - lag);
    if (was_interrupted(vcpu, entered->vector, ip)) {
        follow_interrupt(vcpu, entered->vector, ip, guest_register(RSP), now - lag);
    } else {
        retire_block(vcpu, ip, false);
        encoder_advance(encoder, now - lag);
    }
    encoder_boundary(encoder, ip);
}

static void write_ctl(struct vcpu *vcpu, uint64_t ctl, uint64_t ip, uint64_t now)
{
    bool was_tracing = vcpu->tracing;

    vcpu->tracing = ctl >> CTL_TRACE_EN & 1;
    vcpu->encoder.cr3 = guest_register(CR3);
    if (was_tracing && !vcpu->tracing)
        encoder_stop(&vcpu->encoder, ip);
    vcpu->encoder.control->registers.ctl = ctl;
    if (!was_tracing && vcpu->tracing)
        encoder_start(&vcpu->encoder, now, ip);
}

static void on_block(unsigned index, void *data)
{
    struct vcpu *vcpu = current = find_followed_vcpu();
    struct block *block = data;

    if (!vcpu)
        return;

    uint64_t ip = guest_register(RIP);
    uint64_t now = cpus_get_elapsed_ticks() - block->count; /* a block is counted on entry */

    if (vcpu->tracing)
        follow(vcpu, block, ip, now);
    if (vcpu->doorbell_rang)
        write_ctl(vcpu, guest_register(RSI), ip, now);
    vcpu->block = block;
    vcpu->block_address = ip;
    vcpu->block_time = now;
    vcpu->doorbell_rang = vcpu->reached_last = false;
    vcpu->iret_target = 0;
}

static void on_last_instruction(unsigned index, void *unused)
{
    if (current)
        current->reached_last = true;
}

static void on_iret(unsigned index, void *unused)
{
    if (current)
        current->iret_target = guest_word(guest_register(RSP));
}

/* QEMU takes PTWRITE for an invalid opcode, which ends a block. The guest must not see it fault. */
static void on_ptwrite(unsigned index, void *data)
{
    const struct block *block = data;

    if (current)
        current->ptwrite_value = guest_register(block->ptwrite.source);
    guest_skip_instruction(block->size - block->offsets[block->count - 1],
                           __builtin_return_address(0));
}

static struct pt_control *control_at(uint32_t access, uint64_t address)
{
    return (void *)(ram.bytes +
                    qemu_plugin_hwaddr_phys_addr(qemu_plugin_get_hwaddr(access, address)));
}

static void on_doorbell(unsigned index, uint32_t access, uint64_t address, void *unused)
{
    struct pt_control *control = control_at(access, address);

    if (control->cpu >= MAX_VCPUS) {
        fprintf(stderr, "the PT plugin follows at most %d vCPUs\n", MAX_VCPUS);
        abort();
    }
    struct vcpu *vcpu = &vcpus[control->cpu];

    if (control->cpu >= vcpu_count)
        vcpu_count = control->cpu + 1;
    vcpu->identity = current_cpu;
    vcpu->encoder.output.ram = ram;
    vcpu->encoder.control = vcpu->encoder.output.control = control;
    vcpu->doorbell_rang = true;
}

static void watch_doorbells(void *tb, void (*callback)(unsigned, uint32_t, uint64_t, void *))
{
    const uint32_t value = DOORBELL;

    for (size_t i = 0; i < qemu_plugin_tb_n_insns(tb); i++) {
        void *instruction = qemu_plugin_tb_get_insn(tb, i);
        uint8_t code[6] = {0};

        qemu_plugin_insn_data(instruction, code, sizeof code);
        if (qemu_plugin_insn_vaddr(instruction) >> 63 && code[0] == 0xc7 && code[1] == 0x07 &&
            !memcmp(code + 2, &value, sizeof value))
            qemu_plugin_register_vcpu_mem_cb(instruction, callback, NO_REGISTERS, ON_WRITE, NULL);
    }
}

static void on_translate(uint64_t id, void *tb)
{
    unsigned count = qemu_plugin_tb_n_insns(tb);
    uint64_t start = qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(tb, 0));
    struct block *block = malloc(sizeof *block + count * sizeof *block->offsets);
    void *last = qemu_plugin_tb_get_insn(tb, count - 1);
    uint8_t code[20] = {0};

    block->count = count;
    block->vector = NOT_LOOKED_UP;
    for (unsigned i = 0; i < count; i++)
        block->offsets[i] = qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(tb, i)) - start;
    block->size = block->offsets[count - 1] + qemu_plugin_insn_data(last, code, 16);
    block->ending = classify(code);
    watch_doorbells(tb, on_doorbell);
    qemu_plugin_register_vcpu_insn_exec_cb(last, on_last_instruction, NO_REGISTERS, NULL);
    if (block->ending == INTERRUPT_RETURN)
        qemu_plugin_register_vcpu_insn_exec_cb(last, on_iret, READS_REGISTERS, NULL);
    if (waker->traits & PT_HAS_PTWRITE && decode_ptwrite(code, &block->ptwrite)) {
        block->ending = PTWRITE;
        qemu_plugin_register_vcpu_insn_exec_cb(last, on_ptwrite, READS_REGISTERS, block);
    }
    qemu_plugin_register_vcpu_tb_exec_cb(tb, on_block, READS_REGISTERS, block);
}

static void on_vcpu_init(uint64_t id, unsigned index) { guest_find_registers(); }

static void on_qemu_exit(uint64_t id, void *unused)
{
    if (instruction_log)
        fflush(instruction_log);
}

static void wake(uint64_t id)
{
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
    qemu_plugin_register_atexit_cb(id, on_qemu_exit, NULL);
    waker->plugin_awake = true;
}

/* A reset discards every translated block, so that all code is translated again with callbacks. */
static void on_first_doorbell(unsigned index, uint32_t access, uint64_t address, void *unused)
{
    waker = control_at(access, address);
    qemu_plugin_reset(plugin_id, wake);
}

static void on_translate_asleep(uint64_t id, void *tb) { watch_doorbells(tb, on_first_doorbell); }

static struct guest_ram map_file(const char *path)
{
    int fd = open(path, O_RDWR);
    off_t size = lseek(fd, 0, SEEK_END);
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    return (struct guest_ram){.bytes = bytes == MAP_FAILED ? NULL : bytes, .size = size};
}

int qemu_plugin_install(uint64_t id, void *info, int argc, char **argv)
{
    for (int i = 0; i < argc; i++) {
        if (!strncmp(argv[i], "ram=", 4))
            ram = map_file(argv[i] + 4);
        else if (strncmp(argv[i], "log=", 4) || !(instruction_log = fopen(argv[i] + 4, "w")))
            return 1;
    }
    if (!ram.bytes)
        return 1;
    plugin_id = id;
    qemu_plugin_register_vcpu_init_cb(id, on_vcpu_init);
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate_asleep);
    return 0;
}
