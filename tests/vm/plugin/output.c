#include "output.h"

#include "qemu.h"
#include "rtit.h"

enum {
    PAGE_SIZE = 4096,
    LOWER_MASK = 0x7f, /* these bits of IA32_RTIT_OUTPUT_MASK_PTRS are always set */
    TABLE_INDEX_SHIFT = 7,
    /* With one ToPA entry there is no next region to spill into, so the PMI comes this early. */
    EARLY_PMI_BYTES = 512
};

bool output_is_open(const struct output *o)
{
    return o->control->registers.status & STATUS_TRIGGER_EN;
}

void output_close(struct output *o, uint64_t reason)
{
    o->control->registers.status = (o->control->registers.status & ~STATUS_TRIGGER_EN) | reason;
}

/* Linux has the PMI delivered as an NMI. QEMU takes it when the running block ends. */
static void raise_pmi(struct output *o)
{
    o->control->pmi_pending = true;
    bql_lock_impl(__FILE__, __LINE__);
    tcg_handle_interrupt(current_cpu, CPU_INTERRUPT_NMI);
    bql_unlock();
}

static void enter_region(struct output *o, uint64_t region, uint64_t size)
{
    o->region = region;
    o->size = size;
    if (region % size || region + size > o->ram.size || o->offset >= size)
        output_close(o, STATUS_ERROR);
}

/* An entry outside memory reads as an END, which is an error where a region should be. */
static uint64_t read_entry(const struct output *o)
{
    uint64_t address = o->table + o->index * sizeof(uint64_t);

    return address < o->ram.size ? *(uint64_t *)(o->ram.bytes + address) : TOPA_END;
}

static void enter_topa_entry(struct output *o)
{
    o->entry = read_entry(o);
    if (o->entry & TOPA_END && o->index > 0) {
        o->table = o->entry & -PAGE_SIZE;
        o->index = 0;
        o->entry = read_entry(o);
    }
    if (o->entry & TOPA_END || (o->control->traits & PT_ONE_TOPA_ENTRY && o->index > 0))
        output_close(o, STATUS_ERROR);
    else
        enter_region(o, o->entry & -PAGE_SIZE, PAGE_SIZE << (o->entry >> TOPA_SIZE_SHIFT & 15));
}

void output_start(struct output *o)
{
    struct pt_registers *registers = &o->control->registers;
    uint64_t mask = (uint32_t)registers->output_mask_ptrs | LOWER_MASK;

    o->uses_topa = registers->ctl >> CTL_TOPA & 1;
    o->table = registers->output_base;
    o->index = mask >> TABLE_INDEX_SHIFT;
    o->offset = registers->output_mask_ptrs >> 32;
    o->entry = 0;
    if (registers->status & (STATUS_ERROR | STATUS_STOPPED))
        return;
    registers->status |= STATUS_TRIGGER_EN;
    if (o->uses_topa)
        enter_topa_entry(o);
    else
        enter_region(o, registers->output_base, mask + 1);
}

void output_stop(struct output *o)
{
    struct pt_registers *registers = &o->control->registers;

    registers->status &= ~STATUS_TRIGGER_EN;
    registers->output_base = o->table;
    registers->output_mask_ptrs = o->offset << 32 | o->index << TABLE_INDEX_SHIFT | LOWER_MASK;
}

void output_put(struct output *o, uint8_t byte)
{
    uint64_t room_at_pmi = o->control->traits & PT_ONE_TOPA_ENTRY ? EARLY_PMI_BYTES : 0;

    o->ram.bytes[o->region + o->offset++] = byte;
    if (o->entry & TOPA_INT && o->size - o->offset == room_at_pmi)
        raise_pmi(o);
    if (o->offset < o->size)
        return;
    /* The offset stays at the region's size, by which the driver tells this from a stop range. */
    if (o->entry & TOPA_STOP) {
        output_close(o, STATUS_STOPPED);
        return;
    }
    o->offset = 0;
    if (o->uses_topa) {
        o->index++;
        enter_topa_entry(o);
    }
}
