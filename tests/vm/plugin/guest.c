#include "guest.h"

#include <string.h>

#include "qemu.h"

static const char *const names[REGISTER_COUNT] = {
    "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8",
    "r9",  "r10", "r11", "r12", "r13", "r14", "r15", "rip", "cr3",
};
static void *handles[REGISTER_COUNT];
static struct array *scratch;

void guest_find_registers(void)
{
    const struct array *list = qemu_plugin_get_registers();
    const struct register_info *info = list->data;

    for (unsigned i = 0; i < list->length; i++)
        for (int known = 0; known < REGISTER_COUNT; known++)
            if (!strcmp(info[i].name, names[known]))
                handles[known] = info[i].handle;
    if (!scratch)
        scratch = g_byte_array_new();
}

uint64_t guest_register(enum guest_register which)
{
    g_byte_array_set_size(scratch, 0);
    qemu_plugin_read_register(handles[which], scratch);
    return *(uint64_t *)scratch->data;
}

uint64_t guest_word(uint64_t address)
{
    return qemu_plugin_read_memory_vaddr(address, scratch, 8) ? *(uint64_t *)scratch->data : 0;
}

void guest_skip_instruction(unsigned size, void *caller)
{
    cpu_restore_state(current_cpu, (uintptr_t)caller);
    uint64_t next = guest_register(RIP) + size;

    x86_cpu_gdb_write_register(current_cpu, &next, GDB_RIP);
    cpu_loop_exit_noexc(current_cpu);
}
