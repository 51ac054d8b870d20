# shellcheck shell=sh disable=SC2154 # guest.sh sets `target` and `recorder`
# Timed calls, and what the kernel does at a breakpoint where it has aux_action.

# Debian's 6.12 has it, and its 6.1 does not. Nor can Broadwell pause.
note_aux_action() {
    case "$(uname -r):$(cat /sys/bus/event_source/devices/intel_pt/caps/topa_multiple_entries)" in
    6.1.* | *:0) ;;
    *) touch has-aux-action ;;
    esac
}

# The names of the instructions' functions, in order.
functions_run() { ptrace-rs dump --instructions --fields sym | uniq; }

record_slow_call() {
    ptrace-rs record --trigger recursive --slower-than 200ms -- calls recursive briefly
}
check_slow_call() {
    decodes
    hits recursive:13:7
    said "spent 3[0-9][0-9]\.[0-9]ms in recursive"
    grep -qa "trigger: recursive" trace.fxt
    ptrace-rs report --format folded | grep 'recursive;\[breakpoint\]'
    ptrace-rs explain >explained
    grep '^1 call fired the trigger' explained
    grep 'cause: blocked by a sleep in recursive' explained
}

record_after() {
    ptrace-rs record --trigger beta --after 200ms -- \
        workload beta sleep-ms=100 gamma=3 sleep-ms=300 alpha idle
}
check_after() {
    decodes
    called beta=1 gamma_ray=3 alpha=0
    hits beta:0:7
}

# The recorder is stopped for 50 ms after the hit, while the program makes more trace than fits.
record_freeze() {
    note_aux_action
    steps="cpu=0 freeze-parent alpha=10 beta filler=50000 sleep-ms=50 signal-parent=18 idle"
    # shellcheck disable=SC2086 # the steps are separate arguments
    ptrace-rs record --trigger beta --snapshot-size 64K -- workload $steps
    [ -e has-aux-action ] || return 0
    # shellcheck disable=SC2086
    ptrace-rs record --trigger beta --snapshot-size 64K --per-thread -o thread -- workload $steps
    ptrace-rs record --trigger beta --snapshot-size 64K -o inherited -- \
        workload cpu=0 thread "$(echo "$steps" | tr ' ' +)"
}
check_freeze() {
    if [ ! -e has-aux-action ]; then
        said "the recorder stops the trace a moment after the hit, because the kernel cannot pause"
        said "the trigger hit was overwritten"
        figure "it fell back, and said so"
        return
    fi
    never_said "warning|note"
    for recording in perf.data thread inherited; do
        (
            look_at "$recording"
            decodes_like_perf >/dev/null
            called alpha=10 filler=0
            hits beta:0:7
            equal "the last branch" "$(ptrace-rs dump --branches | grep -c 'beta')" 2
            equal "the last function" "$(functions_run | tail -n 1)" repeat
        )
    done
    figure "the trace ends at the hit"
}

# With a ring for each thread the trace is frozen and thawed each time. Otherwise it is not frozen.
record_thaw() {
    note_aux_action
    # The calls come after the wait for the recorder to stop, whose own trace can fill the ring.
    late="beta+filler=50000+signal-parent=18+control=resume+spin-ms=1"
    [ ! -e has-aux-action ] || record --trigger beta --snapshots 3 --cooldown 0s --snapshot-size 64K --per-thread -- \
        workload freeze-parent alpha=10 "$late" freeze-parent gamma=3 "$late" freeze-parent outer "$late" idle
    # The thread runs for less than the thaw takes between these hits.
    [ ! -e has-aux-action ] || ptrace-rs record --trigger beta --snapshots 2 --cooldown 0s --per-thread -o frozen -- \
        workload beta sleep-ms=200 beta idle
    record --trigger beta --snapshots 2 --cooldown 0s -o shared -- \
        workload beta control=resume gamma=3 beta idle
}
check_thaw() {
    said "the recorder stops the trace a moment after the hit"
    (look_at shared && decodes && called gamma_ray=3 && hits beta:0:7 beta:0:7)
    [ -e has-aux-action ] || return 0
    equal "warnings" "$(grep -c 'before the trace had thawed' guest-log)" 1
    decodes
    hits beta:0:7 beta:0:7 beta:0:7
    called alpha=11 gamma_ray=3 outer=1 filler=0
}

# Without the gates, the filler alone would go round the ring many times.
record_only_between() {
    note_aux_action
    round="filler=20000+outer+gamma=3+beta"
    ptrace-rs record --only-between outer,beta --snapshot-size 64K -- \
        workload cpu=0 "$round" "$round" thread "$round+$round" filler=20000
    [ -e has-aux-action ] || return 0
    # Two threads take turns on one CPU, and only one of them is between the ends.
    ptrace-rs record --only-between outer,beta -o turns -- workload cpu=0 \
        background outer+sleep-ms=20+gamma=3+beta+filler thread sleep-ms=5+filler=5+beta join
    # The trace is still paused on the second CPU, and on again on the first.
    ptrace-rs record --only-between outer,beta -o moved -- \
        workload cpu=0 outer cpu=1 filler=5 cpu=0 gamma=3 beta
    ptrace-rs record --only-between outer,beta --per-thread -o followed -- \
        workload cpu=0 outer cpu=1 filler=5 cpu=0 gamma=3 beta
    ptrace-rs record --only-between outer,beta --scope both -o kernel -- \
        workload cpu=0 "$round" "$round"
}
check_only_between() {
    if [ ! -e has-aux-action ]; then
        said "only-between is ignored"
        decodes
        was_called filler
        return
    fi
    # gaps COUNT: so many stacks end in time that was not recorded.
    gaps() { equal gaps "$(ptrace-rs report --format folded | awk '/not recorded/ { n++ } END { print n + 0 }')" "$1"; }
    decodes_like_perf
    stock_perf evlist -f | grep intel_pt
    called outer=4 gamma_ray=12 filler=0 main=0
    ptrace-rs report --strict 2>&1 | grep "nothing lost; not recorded"
    ptrace-rs explain outer 2>&1 | grep "4 calls"
    (look_at turns && decodes && called gamma_ray=3 filler=0)
    (look_at moved && decodes && called gamma_ray=3 filler=0 && gaps 1)
    (look_at followed && decodes && called gamma_ray=3 filler=5 && gaps 0)
    (look_at kernel && decodes && called outer=2 gamma_ray=6 filler=0 && gaps 1)
}

slow redis
# Debian's redis-tools has the server's program, under another name.
prepare_redis() {
    install_packages redis-tools
    cp /usr/bin/redis-check-rdb "$1/redis-server"
    cp /usr/bin/redis-cli /usr/bin/redis-benchmark "$1"
}
record_redis() {
    redis-server --port 0 --unixsocket /tmp/redis --save '' --enable-debug-command yes >server-log &
    server=$!
    until [ -S /tmp/redis ]; do sleep 0.1; done
    redis-cli -s /tmp/redis debug populate 10000
    redis-benchmark -s /tmp/redis -c 4 -l -t set -q >/dev/null &
    load=$!
    start_recorder -p "$server" --trigger keysCommand --slower-than 500us
    sleep 0.02
    redis-cli -s /tmp/redis keys 'key:99*' | wc -l
    wait "$recorder"
    kill "$load" "$server"
}
check_redis() {
    said "spent .* in keysCommand"
    never_said warning
    ptrace-rs report --strict --format folded --weight calls >stacks
    grep -q ';setCommand ' stacks
    # Once for each key, the benchmark's one included.
    equal "keys looked at" "$(sed -n 's/.*;keysCommand;stringmatchlen //p' stacks)" 10001
    ptrace-rs explain keysCommand 2>&1 | grep "keysCommand: 1 call"
    figure "$(grep -o 'spent [^ ]* in keysCommand' guest-log)"
}
