# shellcheck shell=sh disable=SC2154 # guest.sh sets `target` and `recorder`
# What keeps large machines and large targets cheap, and what that must not cost.

count_events() { find "/proc/$recorder/fd" -type l -exec readlink {} \; | grep -c perf_event; }

# 21 threads on one CPU. Each has a trace, switches and a timer, and mappings unless root follows those.
record_pinned_target() { with_setting /proc/sys/kernel/perf_event_paranoid 2 attach_as_each_user; }
attach_as_each_user() {
    for user in 0 65534; do
        workload user=$user exec workload cpu=1 spawn=20 tell=told await=go join-spawned churn=20 \
            fork gamma=3 &
        read -r target <told
        workload user=$user exec ptrace-rs record --no-wakeups -p "$target" -o $user --ready-fd 3 3>ready &
        recorder=$!
        [ "$(cat ready)" = ready ]
        echo "user $user has $(count_events) events"
        workload ignore=stranger load=libsecond.so
        go
        wait "$recorder"
    done
}
check_pinned_target() {
    said "with 1 ring of"
    said "user 0 has 65 events"
    said "user 65534 has 85 events"
    never_said warning
    for user in 0 65534; do
        (
            look_at $user
            decodes_like_perf
            called beta=20 do_nothing=20 gamma_ray=3
            equal "files of another program" "$(find perf.data/ -name 'libsecond*')" ""
        )
    done
}

record_target_leaves_its_cpus() {
    for flag in --ignore-affinity ""; do
        workload cpu=1 tell=told await=go alpha=10 cpu=0 spin-ms=5 beta=20 cpu=1 &
        read -r target <told
        start_recorder $flag -p "$target" -o "with$flag"
        go
        wait "$recorder"
    done
}
check_target_leaves_its_cpus() {
    equal "warnings" "$(grep -cE 'ran there unrecorded for [45]\.[0-9]ms' guest-log)" 1
    (look_at with--ignore-affinity && decodes_calls && called alpha=10 beta=20)
    look_at with
    decodes_calls
    called alpha=10 beta=0
    equal "the status of --strict" "$(ptrace-rs report --strict >/dev/null || echo $?)" 3
    equal "gaps" "$(statistic ran_elsewhere)" 1
}

# The recorder's own affinity is no limit to a command's.
record_command_chooses_its_cpu() { taskset 1 ptrace-rs record -- workload alpha=10 cpu=1 beta=20; }
check_command_chooses_its_cpu() {
    decodes
    called alpha=10 beta=20
}

record_too_few_descriptors() {
    workload spawn=30 tell=told idle &
    read -r target <told
    # shellcheck disable=SC3045 # busybox has it
    ulimit -n 100
    with_status 1 ptrace-rs record -p "$target"
    kill "$target"
}
check_too_few_descriptors() { said "31 threads on 2 CPUs need over 124 file descriptors, and the limit is 100"; }

# The switches pile up while the recorder is stopped.
record_sideband_size() {
    for size in 16K 1M; do
        record --sideband-size $size -o $size -- workload freeze-parent ping-pong=500 \
            signal-parent=18 control=resume ping-pong=1 2>log$size
    done
}
check_sideband_size() {
    grep "Raise --sideband-size" log16K
    equal "warnings with a larger ring" "$(grep -c warning log1M || true)" 0
}
