# shellcheck shell=sh
# The scheduler's tracepoints, and those that the user asks for.

slow wakeups_with_the_kernel wakeups_in_snapshots wakeups_in_a_namespace wakeups_of_samples wakeups_unfinished

# waker_is WAITS_IN PATTERN: what `report --waits` says about the waits in that function.
waker_is() {
    [ -s waits ] || ptrace-rs report --waits >waits
    grep -E " in $1; waker $2\$" waits || fail "$1 is not woken by $2: $(grep " in $1" waits)"
}

has_every_waker() {
    waker_is await_partner 'partner [0-9]+'
    waker_is await_timeout timer
    waker_is await_outsider 'outsider [0-9]+ \(untraced\)'
    grep -E '[1-9][0-9.]* ms +hog [0-9]+ \(untraced\)' waits
}

# beside_outsiders COMMAND...: COMMAND records `sleepers`, which two untraced programs hold up.
beside_outsiders() {
    sleepers outsiders &
    "$@" -- sleepers
    wait $!
}

record_wakeups() { beside_outsiders ptrace-rs record --events syscalls:sys_enter_getppid; }
check_wakeups() {
    decodes
    has_every_waker
    ptrace-rs report --event syscalls:sys_enter_getppid --format folded | grep -E 'main;await_partner;getppid.* 10$'
    stock_perf script -i perf.data/data --no-itrace -F event,trace >events 2>complaints
    equal "perf's errors" "$(grep -c Error complaints || true)" 0
    equal "perf's system calls" "$(grep -c sys_enter_getppid events)" 10
    [ "$(grep -c 'sched_waking: comm=sleepers' events)" -ge 12 ]
    equal "wakeups of others" "$(grep sched_waking events | grep -cvE 'comm=(sleepers|partner)' || true)" 0
}

record_wakeups_with_the_kernel() { beside_outsiders ptrace-rs record --full --scope both; }
check_wakeups_with_the_kernel() { decodes && has_every_waker; }

record_wakeups_left_out() {
    ptrace-rs record --no-wakeups -o declined -- sleepers partners=10
    with_status 2 ptrace-rs record --events sched:sched_wakin -- true
    chmod 777 .
    with_setting /proc/sys/kernel/perf_event_paranoid 2 as_nobody ptrace-rs record -- sleepers partners=10
}
check_wakeups_left_out() {
    said 'no tracepoint .sched:sched_wakin.; the nearest are sched:sched_waking'
    waker_is await_partner 'likely partner [0-9]+'
    look_at declined
    waker_is await_partner 'likely partner [0-9]+'
}

# On one CPU, since wakeups are kept as far back as the oldest trace of any.
record_wakeups_in_snapshots() { taskset 1 ptrace-rs record --snapshot-size 16K -- sleepers partners=2000; }
check_wakeups_in_snapshots() {
    waker_is await_partner 'partner [0-9]+'
    kept=$(stock_perf script -i perf.data/data --no-itrace -F event | grep -c sched_waking)
    waits=$(ptrace-rs report --waits --format json | grep -m 1 '"waits"' | tr -cd 0-9)
    figure "$kept wakeups kept for $waits waits"
    [ "$kept" -le $((waits + 20)) ]
}

record_wakeups_in_a_namespace() { beside_outsiders unshare --pid --fork --mount-proc ptrace-rs record; }
check_wakeups_in_a_namespace() { decodes && has_every_waker; }

record_wakeups_of_samples() {
    beside_outsiders ptrace-rs record --sampling -F 10k --events sched:sched_switch
}
check_wakeups_of_samples() { has_every_waker && ptrace-rs report --waits --strict; }

# The recorder is killed, so the file has no features.
record_wakeups_unfinished() {
    start_recorder --snapshots 0 -- sh -c 'sleepers partners=10; echo >told; read -r line <go'
    read -r _ <told
    echo snapshot >control
    read -r _ <ack
    # shellcheck disable=SC2154 # start_recorder sets it
    kill -9 "$recorder"
    go
}
check_wakeups_unfinished() {
    waker_is await_partner 'partner [0-9]+'
    stock_perf script -f --symfs perf.data/symfs --itrace=b -F ip,sym | grep -c await_partner
}
