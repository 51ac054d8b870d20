/* The few QEMU 10 and GLib functions the plugin calls. Debian packages no header for them. */
#ifndef QEMU_H
#define QEMU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The public part of both GArray and GByteArray. */
struct array {
    void *data;
    unsigned length;
};

struct register_info {
    void *handle;
    const char *name;
    const char *feature;
};

enum {
    PLUGIN_API_VERSION = 4,
    NO_REGISTERS = 0,
    READS_REGISTERS = 1,
    ON_WRITE = 2,
    CPU_INTERRUPT_NMI = 0x200,
    GDB_RIP = 16
};

struct array *g_byte_array_new(void);
struct array *g_byte_array_set_size(struct array *, unsigned);

void qemu_plugin_reset(uint64_t id, void (*)(uint64_t));
void qemu_plugin_register_vcpu_init_cb(uint64_t id, void (*)(uint64_t, unsigned));
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*)(uint64_t, void *));
void qemu_plugin_register_atexit_cb(uint64_t id, void (*)(uint64_t, void *), void *);
void qemu_plugin_register_vcpu_tb_exec_cb(void *tb, void (*)(unsigned, void *), int flags, void *);
void qemu_plugin_register_vcpu_insn_exec_cb(void *insn, void (*)(unsigned, void *), int flags,
                                            void *);
void qemu_plugin_register_vcpu_mem_cb(void *insn, void (*)(unsigned, uint32_t, uint64_t, void *),
                                      int flags, int access, void *);
size_t qemu_plugin_tb_n_insns(void *tb);
void *qemu_plugin_tb_get_insn(void *tb, size_t);
size_t qemu_plugin_insn_data(void *insn, void *, size_t);
uint64_t qemu_plugin_insn_vaddr(void *insn);
void *qemu_plugin_get_hwaddr(uint32_t access, uint64_t address);
uint64_t qemu_plugin_hwaddr_phys_addr(void *);
struct array *qemu_plugin_get_registers(void);
int qemu_plugin_read_register(void *handle, struct array *);
bool qemu_plugin_read_memory_vaddr(uint64_t, struct array *, size_t);

/* Not part of the plugin API, but Debian's build exports them. */
int64_t cpus_get_elapsed_ticks(void); /* the guest's TSC */
extern __thread void *current_cpu __attribute__((tls_model("initial-exec")));
void bql_lock_impl(const char *file, int line);
void bql_unlock(void);
void tcg_handle_interrupt(void *cpu, int mask); /* needs that lock */
bool cpu_restore_state(void *cpu, uintptr_t host_address);
int x86_cpu_gdb_write_register(void *cpu, void *value, int number);
_Noreturn void cpu_loop_exit_noexc(void *cpu);

#endif
