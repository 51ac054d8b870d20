# shellcheck shell=sh disable=SC2154 # guest.sh sets `target` and `recorder`
# Tracing the kernel.

record_all_cpus_with_kernel() {
    start_target ping-pong=50 control=pause
    start_recorder -a --scope both --snapshot-size 16M -p "$target"
    go
    wait "$recorder"
}
check_all_cpus_with_kernel() {
    decodes_like_perf
    called alpha=50 beta=50
    was_called pipe_write
    [ "$(wc -c <perf.data/kcore_dir/kcore)" -lt 20000000 ] || fail "kcore holds more than code"
}

# The ring has gone round, and the trigger is in a program that starts after the recorder.
record_kernel_with_trigger() {
    start_recorder -a --scope both --snapshot-size 256K --trigger gamma_ray@/job/workload
    workload control=resume ping-pong=200 linked=5 gamma idle &
    target=$!
    wait "$recorder"
    kill "$target"
}
check_kernel_with_trigger() {
    decodes_like_perf
    called in_linked=5 main=0
    hits gamma_ray:0:7
}

record_kernel_filter() {
    ptrace-rs record -a --scope kernel --filter __x64_sys_membarrier -- workload grace-period
}
check_kernel_filter() {
    decodes
    equal "functions traced" "$(cat entered)" __x64_sys_membarrier
}

# One BPF program is loaded before the recording, and one during it.
record_bpf() { socket-filter before ptrace-rs record --scope both -- socket-filter during; }
check_bpf() {
    decodes_like_perf
    called 'bpf_prog_[0-9a-f]*_before=5' 'bpf_prog_[0-9a-f]*_during=5' main=1
    was_called do_exit
}

# Enabling a tracepoint patches the code of the system call that follows.
record_patched_kernel() {
    mount -t tracefs tracefs /sys/kernel/tracing
    echo 16 >/sys/kernel/tracing/buffer_size_kb
    start_target exec workload
    start_recorder --scope kernel -p "$target"
    echo 1 >/sys/kernel/tracing/events/task/task_rename/enable
    go
    wait "$recorder"
    echo 0 >/sys/kernel/tracing/events/task/task_rename/enable
}
check_patched_kernel() {
    decodes_like_perf
    called trace_event_raw_event_task_rename=1 main=0
}

# The thread that ends RCU grace periods has no program, and a global memory barrier waits for it.
record_kernel_thread() {
    thread=$(pidof rcu_preempt rcu_sched)
    with_status 1 ptrace-rs record -p "$thread" --trigger main
    start_recorder --scope kernel -p "$thread"
    workload grace-period
    ask stop
    wait "$recorder"
}
check_kernel_thread() {
    said "no program in which to look"
    decodes_like_perf
    was_called 'rcu_gp_.*'
}
