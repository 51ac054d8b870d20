# shellcheck shell=sh disable=SC2154 # guest.sh sets `target` and `recorder`
# What stands in the way of recording. `record` and `doctor` must give the same explanation.

paranoid=/proc/sys/kernel/perf_event_paranoid

# said_by_both PATTERN
said_by_both() { said "^error: .*$1" && said "^NO .*$1"; }

record_self_test() {
    ptrace-rs doctor --save saved
    with_status 1 ptrace-rs doctor --save saved
    grep '^caps/topa_output' saved/machine.txt
    ptrace-rs report saved/wrapped.data --top 3
}
check_self_test() {
    for mode in snapshot full trigger "kernel scope"; do
        said "^ok +$mode +.*all 640 known calls came back; libipt agrees"
    done
    said "^ok +wrapped +.*libipt agrees"
    said "^ok +overhead +.* MB of trace a second"
    said "^ok +returns +an uncompressed return pops"
    said "saved is not empty"
    said "^caps/topa_output: 0x1"
    said "^ok +self-test"
    never_said "^NO"
}

record_paranoid() {
    with_setting $paranoid 3 with_status 1 as_nobody ptrace-rs record -- workload
    with_setting $paranoid 3 with_status 1 as_nobody ptrace-rs doctor
    with_setting $paranoid 2 with_status 1 as_nobody ptrace-rs record -a
    with_setting $paranoid 2 with_status 1 as_nobody ptrace-rs record --scope both -- workload
    with_setting $paranoid 2 with_status 1 as_nobody ptrace-rs record -p 1
    with_setting $paranoid 2 as_nobody ptrace-rs doctor
}
check_paranoid() {
    said_by_both "paranoid is 3, and tracing your own programs needs 2"
    said_by_both "paranoid is 2, and tracing whole CPUs needs 0"
    said_by_both "paranoid is 2, and tracing the kernel needs 0"
    said "thread 1 belongs to another user"
}

# The default must fit, and the remedy for a size that does not must work as printed.
record_locked_memory() {
    # shellcheck disable=SC3045 # busybox has it
    ulimit -l 64
    with_setting $paranoid 2 as_nobody ptrace-rs record --trigger beta -- workload alpha=10 beta
    with_setting $paranoid 2 as_nobody ptrace-rs doctor
    with_setting $paranoid 2 with_status 1 as_nobody ptrace-rs record --snapshot-size 8M -- workload 2>refusal
    cat refusal
    with_setting /proc/sys/kernel/perf_event_mlock_kb "$(sed -n 's/.*mlock_kb=\([0-9]*\).*/\1/p' refusal)" \
        with_setting $paranoid 2 as_nobody ptrace-rs record --snapshot-size 8M -o large -- workload
}
check_locked_memory() {
    said "each ring is 256 KiB instead of 4 MiB"
    said_by_both "of locked memory"
    said "2 rings of 8 MiB"
    decodes
    called alpha=10
}

record_busy() {
    start_recorder -C 0 --start-paused -o first
    with_status 1 ptrace-rs record -- workload
    with_status 1 ptrace-rs doctor
    with_status 1 ptrace-rs record -C 1 -o first
    with_status 1 ptrace-rs record -C 2
    ask stop
    wait "$recorder"
}
check_busy() {
    said_by_both "Intel PT is busy"
    said "another recorder is writing first"
    said "CPU 2 is not online"
}

record_hidden_kernel() {
    with_setting $paranoid 0 with_status 1 as_nobody ptrace-rs record --scope both -- workload
    with_setting $paranoid 0 as_nobody ptrace-rs doctor
    restrict=/proc/sys/kernel/kptr_restrict
    with_setting $restrict 2 with_status 1 ptrace-rs record --scope both -- workload
    with_setting $restrict 2 ptrace-rs doctor
}
check_hidden_kernel() {
    said_by_both "/proc/kcore: Permission denied"
    said_by_both "/proc/kallsyms hides"
}
