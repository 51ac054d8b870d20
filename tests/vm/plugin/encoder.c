#include "encoder.h"

#include <stdlib.h>

#include "rtit.h"

/* Packet opcodes, first byte lowest. */
enum {
    PAD = 0x00,
    TIP_PGD = 0x01,
    TIP = 0x0d,
    TIP_PGE = 0x11,
    TSC = 0x19,
    FUP = 0x1d,
    MTC = 0x59,
    MODE_EXEC_64 = 0x0199,
    MODE_TSX_NONE = 0x2099,
    CBR = 0x0302,
    PTW = 0x1202,
    PSBEND = 0x2302,
    PIP = 0x4302,
    TMA = 0x7302,
    PSB_PART = 0x8202,
    TRACE_STOP = 0x8302,
    LONG_TNT = 0xa302,
    OVF = 0xf302
};

enum {
    SHORT_TNT_BITS = 6,
    LONG_TNT_BITS = 47,
    FREQUENT_PSB_BYTES = 256, /* the period that perf assumes for a CPU with one ToPA entry */
    TICKS_PER_CTC = TSC_CTC_NUMERATOR / TSC_CTC_DENOMINATOR,
    SLEEP_MTC_PERIODS = 64, /* a longer pause is shown as a sleep with the clocks stopped */
    MIN_LOST_TICKS = 300,
    MAX_LOST_TICKS = 3000,
};

static bool flag(const struct encoder *e, int bit) { return e->control->registers.ctl >> bit & 1; }

static unsigned field(const struct encoder *e, int bit)
{
    return e->control->registers.ctl >> bit & 15;
}

static bool has(const struct encoder *e, enum pt_trait trait) { return e->control->traits & trait; }

static uint64_t mtc_ticks(const struct encoder *e)
{
    return (uint64_t)TICKS_PER_CTC << field(e, CTL_MTC_FREQ);
}

static uint64_t psb_period(const struct encoder *e)
{
    return has(e, PT_SENDS_FREQUENT_PSBS) ? FREQUENT_PSB_BYTES : 2048 << field(e, CTL_PSB_FREQ);
}

static uint64_t to_cycles(uint64_t ticks) { return ticks * CORE_RATIO / NOMINAL_RATIO; }

static enum range_use use_of_range(const struct encoder *e, int range)
{
    return field(e, CTL_ADDR0_CFG + 4 * range);
}

static bool in_range(const struct encoder *e, enum range_use use, uint64_t ip)
{
    const struct pt_registers *registers = &e->control->registers;

    for (int i = 0; i < ADDRESS_RANGES; i++)
        if (use_of_range(e, i) == use && ip >= registers->ranges[i].first &&
            ip <= registers->ranges[i].last)
            return true;
    return false;
}

static bool passes_filters(const struct encoder *e, uint64_t ip)
{
    for (int i = 0; i < ADDRESS_RANGES; i++)
        if (use_of_range(e, i) == RANGE_FILTER)
            return in_range(e, RANGE_FILTER, ip);
    return true;
}

static bool is_chosen_privilege(const struct encoder *e, uint64_t ip)
{
    return flag(e, ip >> 63 ? CTL_OS : CTL_USER);
}

static bool is_traced_privilege(const struct encoder *e, uint64_t ip)
{
    return flag(e, CTL_BRANCH_EN) && is_chosen_privilege(e, ip);
}

static bool is_traced(const struct encoder *e, uint64_t ip)
{
    return is_traced_privilege(e, ip) && passes_filters(e, ip) && !in_range(e, RANGE_STOP, ip);
}

/* Writes the low `size` bytes of `value`. The output can stop even in the middle of a packet. */
static void put(struct encoder *e, uint64_t value, int size)
{
    for (; size > 0 && !e->lost_until && output_is_open(&e->output); size--, value >>= 8) {
        output_put(&e->output, value);
        e->bytes_since_psb++;
        e->bytes_since_overflow++;
    }
}

/* Hardware scatters PADs before its longer packets; here they keep one within 16 bytes. */
static void pad_for(struct encoder *e, unsigned size)
{
    unsigned room = 16 - e->output.offset % 16;

    if (room < size)
        put(e, PAD, room);
}

static bool cyc_is_due(const struct encoder *e, uint64_t time)
{
    unsigned threshold = field(e, CTL_CYC_THRESH);

    return flag(e, CTL_CYC_EN) && !e->lost_until &&
           to_cycles(time) - e->cycles_reported >= (threshold ? 1u << (threshold - 1) : 1);
}

/* Precedes every CYC-eligible packet. */
static void put_cyc(struct encoder *e, uint64_t time)
{
    uint64_t cycles = to_cycles(time) - e->cycles_reported;

    if (!cyc_is_due(e, time))
        return;
    e->cycles_reported += cycles;
    put(e, (cycles & 31) << 3 | (cycles > 31) << 2 | 3, 1);
    for (cycles >>= 5; cycles; cycles >>= 7)
        put(e, (cycles & 127) << 1 | (cycles > 127), 1);
}

static void put_compressed_ip(struct encoder *e, int opcode, uint64_t ip)
{
    uint64_t changed = e->last_ip_known ? ip ^ e->last_ip : UINT64_MAX;
    int words = changed >> 32 ? 3 : changed >> 16 ? 2 : 1;

    pad_for(e, 1 + 2 * words);
    put(e, ip << 8 | words << 5 | opcode, 1 + 2 * words);
    e->last_ip = ip;
    e->last_ip_known = true;
}

/* Sends the pending branches, and then the TIPs that have waited for them. */
static void flush_tnt(struct encoder *e)
{
    uint64_t payload = 1ULL << e->tnt_count | e->tnt_bits;

    if (!e->tnt_count)
        return;
    put_cyc(e, e->tnt_time);
    if (e->tnt_count > SHORT_TNT_BITS)
        put(e, payload << 16 | LONG_TNT, 8);
    else
        put(e, payload << 1, 1);
    for (unsigned i = 0; i < e->deferred_count; i++)
        put_compressed_ip(e, TIP, e->deferred_tips[i]);
    e->tnt_bits = e->tnt_count = e->deferred_count = 0;
}

static void put_ip(struct encoder *e, int opcode, uint64_t ip)
{
    flush_tnt(e);
    if (opcode != FUP)
        put_cyc(e, e->now);
    put_compressed_ip(e, opcode, ip);
}

static void put_pip(struct encoder *e)
{
    pad_for(e, 8);
    put(e, (e->cr3 & ~0xfffULL) >> 5 << 17 | PIP, 8);
}

/* TSC, TMA and CBR: all that a decoder needs to follow the MTCs and CYCs after them. */
static void put_clocks(struct encoder *e)
{
    if (flag(e, CTL_TSC_EN)) {
        put_cyc(e, e->now);
        pad_for(e, 8);
        put(e, e->now << 8 | TSC, 8);
        if (flag(e, CTL_MTC_EN)) {
            uint64_t crystal = e->now / TICKS_PER_CTC & 0xffff, fast = e->now % TICKS_PER_CTC;

            pad_for(e, 7);
            put(e, fast << 40 | crystal << 16 | TMA, 7);
        }
    }
    put(e, CORE_RATIO << 16 | CBR, 4);
}

static void put_psb(struct encoder *e, uint64_t ip)
{
    flush_tnt(e);
    e->bytes_since_psb = 0;
    for (int i = 0; i < 8; i++)
        put(e, PSB_PART, 2);
    e->last_ip = 0;
    e->return_count = 0;
    e->mode_known = e->in_context;
    if (e->in_context) {
        put(e, MODE_TSX_NONE, 2);
        put(e, MODE_EXEC_64, 2);
        put_ip(e, FUP, ip);
    }
    if (flag(e, CTL_OS))
        put_pip(e);
    put_clocks(e);
    put(e, PSBEND, 2);
}

static void leave_context(struct encoder *e)
{
    flush_tnt(e);
    put_cyc(e, e->now);
    put(e, TIP_PGD, 1);
    e->in_context = false;
}

static void enter_context(struct encoder *e, uint64_t ip)
{
    if (has(e, PT_SENDS_FREQUENT_PSBS))
        put_psb(e, ip);
    if (!e->mode_known) {
        put_cyc(e, e->now);
        put(e, MODE_EXEC_64, 2);
    }
    put_ip(e, TIP_PGE, ip);
    e->in_context = e->mode_known = true;
}

/* An address filter, unlike a change of privilege, does not hide where control went. */
static void leave_ranges(struct encoder *e, uint64_t target)
{
    if (e->in_context)
        put_ip(e, TIP_PGD, target);
    e->in_context = false;
    if (in_range(e, RANGE_STOP, target)) {
        put(e, TRACE_STOP, 2);
        output_close(&e->output, STATUS_STOPPED);
    }
}

static void transfer(struct encoder *e, uint64_t target)
{
    bool traced = is_traced(e, target);

    if (traced && e->in_context)
        put_ip(e, TIP, target);
    else if (traced)
        enter_context(e, target);
    else if (is_traced_privilege(e, target))
        leave_ranges(e, target);
    else if (e->in_context)
        leave_context(e);
}

/* Address filters are looked at only where a branch is taken. */
static bool crosses_filter(const struct encoder *e, uint64_t target)
{
    return is_traced(e, target) != e->in_context || in_range(e, RANGE_STOP, target);
}

static void restart_clocks(struct encoder *e, uint64_t now)
{
    e->now = now;
    e->cycles_reported = to_cycles(now);
    e->next_mtc = (now / mtc_ticks(e) + 1) * mtc_ticks(e);
}

/* Overflows begin just after a branch's packet, so exactly the instructions after it are lost. */
static void maybe_overflow(struct encoder *e)
{
    uint64_t period = e->control->overflow_period;

    if (!period || e->bytes_since_overflow < period || !e->in_context || e->tnt_count)
        return;
    e->bytes_since_overflow = 0;
    e->lost_until = e->now + MIN_LOST_TICKS + random() % (MAX_LOST_TICKS - MIN_LOST_TICKS);
}

static void end_overflow(struct encoder *e, uint64_t ip)
{
    e->lost_until = 0;
    e->tnt_bits = e->tnt_count = e->deferred_count = e->return_count = 0;
    e->last_ip_known = false;
    put_cyc(e, e->now);
    put(e, OVF, 2);
    if (e->in_context)
        put_ip(e, FUP, ip);
}

void encoder_start(struct encoder *e, uint64_t now, uint64_t ip)
{
    uint64_t status = e->control->registers.status;

    output_start(&e->output);
    restart_clocks(e, now);
    e->in_context = e->mode_known = e->last_ip_known = false;
    e->return_count = 0;
    e->bytes_since_psb = status >> STATUS_BYTE_COUNT_SHIFT & STATUS_BYTE_COUNT_MAX;
    if (!e->bytes_since_psb)
        put_psb(e, ip);
    else
        put_clocks(e);
    transfer(e, ip);
}

void encoder_stop(struct encoder *e, uint64_t ip)
{
    struct pt_registers *registers = &e->control->registers;

    if (e->lost_until)
        end_overflow(e, ip);
    if (e->in_context) {
        put_ip(e, FUP, ip);
        leave_context(e);
    }
    output_stop(&e->output);
    registers->status = (uint32_t)registers->status;
    if (has(e, PT_COUNTS_PSB_BYTES))
        registers->status |= (e->bytes_since_psb & STATUS_BYTE_COUNT_MAX)
                             << STATUS_BYTE_COUNT_SHIFT;
}

void encoder_advance(struct encoder *e, uint64_t now)
{
    if (now <= e->now)
        return;
    if (now - e->now > SLEEP_MTC_PERIODS * mtc_ticks(e)) {
        flush_tnt(e);
        restart_clocks(e, now);
        put_clocks(e);
        return;
    }
    for (; flag(e, CTL_MTC_EN) && e->next_mtc <= now; e->next_mtc += mtc_ticks(e)) {
        flush_tnt(e);
        put_cyc(e, e->next_mtc);
        put(e, e->next_mtc / mtc_ticks(e) << 8 | MTC, 2);
    }
    e->now = now;
}

static void put_tnt_bit(struct encoder *e, bool taken)
{
    if (!e->in_context)
        return;
    if (!e->tnt_count)
        e->tnt_time = e->now;
    e->tnt_bits = e->tnt_bits << 1 | taken;
    if (++e->tnt_count >= (has(e, PT_SENDS_LONG_TNTS) ? LONG_TNT_BITS : SHORT_TNT_BITS))
        flush_tnt(e);
    maybe_overflow(e);
}

void encoder_not_taken(struct encoder *e) { put_tnt_bit(e, false); }

void encoder_taken(struct encoder *e, uint64_t target)
{
    if (crosses_filter(e, target))
        transfer(e, target);
    else
        put_tnt_bit(e, true);
}

void encoder_direct(struct encoder *e, uint64_t target)
{
    if (crosses_filter(e, target))
        transfer(e, target);
}

void encoder_call(struct encoder *e, uint64_t return_address)
{
    if (!e->in_context)
        return;
    e->returns[e->return_top++ % RETURN_STACK_DEPTH] = return_address;
    if (e->return_count < RETURN_STACK_DEPTH)
        e->return_count++;
}

static void send_target(struct encoder *e, uint64_t target)
{
    transfer(e, target);
    maybe_overflow(e);
}

/* A return pops the stack whether or not it matches, and its TIP is never deferred. */
void encoder_return(struct encoder *e, uint64_t target)
{
    bool matches = false;

    if (e->in_context && e->return_count) {
        e->return_count--;
        matches = e->returns[--e->return_top % RETURN_STACK_DEPTH] == target;
    }
    if (matches && !flag(e, CTL_DIS_RETC))
        encoder_taken(e, target);
    else
        send_target(e, target);
}

/* perf expects a deferred TIP right after its TNT, so one that needs a CYC is not deferred. */
static bool can_defer_tip(const struct encoder *e, uint64_t target)
{
    return has(e, PT_DEFERS_TIPS) && e->tnt_count && e->deferred_count < MAX_DEFERRED_TIPS &&
           !crosses_filter(e, target) && !cyc_is_due(e, e->now);
}

void encoder_indirect(struct encoder *e, uint64_t target)
{
    if (can_defer_tip(e, target))
        e->deferred_tips[e->deferred_count++] = target;
    else
        send_target(e, target);
}

void encoder_far_transfer(struct encoder *e, uint64_t target) { send_target(e, target); }

void encoder_interrupt(struct encoder *e, uint64_t from, uint64_t handler)
{
    if (e->in_context)
        put_ip(e, FUP, from);
    transfer(e, handler);
}

void encoder_ptwrite(struct encoder *e, uint64_t ip, uint64_t value, unsigned bytes)
{
    bool with_ip = flag(e, CTL_FUP_ON_PTW);

    /* Unlike a branch, it does not need BranchEn. */
    if (!flag(e, CTL_PTW_EN) || !is_chosen_privilege(e, ip) || !passes_filters(e, ip))
        return;
    flush_tnt(e);
    put_cyc(e, e->now);
    put(e, with_ip << 15 | (bytes == 8) << 13 | PTW, 2);
    put(e, value, bytes);
    if (with_ip)
        put_ip(e, FUP, ip);
}

void encoder_set_cr3(struct encoder *e, uint64_t cr3)
{
    e->cr3 = cr3;
    if (!flag(e, CTL_OS))
        return;
    flush_tnt(e);
    put_cyc(e, e->now);
    put_pip(e);
}

void encoder_boundary(struct encoder *e, uint64_t ip)
{
    if (e->lost_until) {
        if (e->now >= e->lost_until)
            end_overflow(e, ip);
    } else if (e->bytes_since_psb >= psb_period(e)) {
        put_psb(e, ip);
    }
}

bool encoder_is_recording(const struct encoder *e)
{
    return e->in_context && !e->lost_until && output_is_open(&e->output);
}
