# shellcheck shell=sh disable=SC2154 # guest.sh sets `target` and `recorder`
# Each kind of target and ring. The expected counts are the workload's arguments.

record_launch() {
    with_status 7 ptrace-rs record -- workload alpha=100 clock=50 linked=10 thread beta=20 \
        fork gamma=30 load=libfirst.so plugin=5 exec workload alpha=11 exit=7
}
check_launch() {
    decodes_like_perf
    called alpha=111 read_clock=50 in_linked=10 beta=20 gamma_ray=30 in_first=5 main=2
    was_called '[_a-z]*vdso_clock_gettime|clock_gettime'
    equal "files that others may use" "$(find perf.data ! -type l -perm /077)" ""
}

record_instant_exit() { ptrace-rs record -- workload; }
check_instant_exit() {
    decodes_like_perf
    called main=1 exit=1 '_[eE]xit=1'
    # The loader is mapped at a page boundary, so its entry point shows in the last three digits.
    entry=$(readelf -h "$(find perf.data/symfs -name 'ld-*')" | awk '/Entry/ { print substr($4, length($4) - 2) }')
    equal "first instruction" "$(ptrace-rs dump --instructions --fields ip | sed -n '1s/.*\(...\)$/\1/p')" "$entry"
}

# Two processes, a thread from before and one from after, a program that has been deleted, and one
# plugin loaded where another was.
record_attach() {
    cp /job/workload /job/doomed
    doomed load=libfirst.so background tell=told+await=go2+beta=20 await=go alpha=10 join \
        thread gamma=30 plugin=5 unload load=libsecond.so plugin=6 &
    first=$!
    read -r _ <told
    rm /job/doomed
    mkfifo go3
    workload tell=told await=go3 linked=40 clock=3 &
    read -r second <told
    start_recorder -p "$first,$second"
    go && go go2 && go go3
    wait "$recorder"
    rm go3
}
check_attach() {
    decodes_like_perf
    called alpha=10 beta=20 gamma_ray=30 in_first=5 in_second=6 in_linked=40 read_clock=3
}

# Threads are born before, while and after the recorder attaches. Each must be traced just once.
# It is a race, so it is run several times. The sleep outlasts the 10 ms that such a thread may miss.
record_attach_while_spawning() {
    for round in 1 2 3 4; do
        workload tell=told spawn=200 await=go sleep-ms=30 join-spawned &
        read -r target <told
        start_recorder -p "$target" -o $round
        go
        wait "$recorder"
    done
}
check_attach_while_spawning() {
    for round in 1 2 3 4; do
        (
            look_at $round
            decodes_like_perf
            called beta=200
        )
    done
}

record_rebuilt_library() {
    cp /job/libfirst.so plugin.so
    start_recorder -- workload load=./plugin.so plugin=5 unload control=resume tell=told await=go \
        load=./plugin.so plugin=6
    read -r _ <told
    rm plugin.so && cp /job/libsecond.so plugin.so
    go
    wait "$recorder"
}
check_rebuilt_library() {
    decodes
    called in_first=5 in_second=6
}

# The plugin is loaded by a later thread, which is not traced but whose mappings count.
record_per_thread() {
    workload background tell=told+await=go2+beta=20 await=go alpha=10 join \
        thread gamma=30+load=libfirst.so plugin=5 &
    target=$!
    read -r _ <told
    start_recorder --per-thread -p "$target"
    go && go go2
    wait "$recorder"
}
check_per_thread() {
    said "2 rings"
    decodes_like_perf
    called alpha=10 beta=20 gamma_ray=0 in_first=5
}

record_one_thread() {
    workload background tell=told+await=go2+beta=20 await=go alpha=10 idle &
    target=$!
    read -r thread <told
    with_status 1 ptrace-rs record -p "$thread"
    start_recorder -t "$thread"
    go && go go2
    wait "$recorder"
    kill "$target"
}
check_one_thread() {
    said "is a thread of process"
    decodes_like_perf
    called alpha=0 beta=20
}

# The plugin is loaded on a CPU that is not traced.
record_one_cpu() {
    taskset 1 ptrace-rs record -C 1 -- workload alpha=10 load=libfirst.so cpu=1 beta=20 plugin=5
}
check_one_cpu() {
    decodes_like_perf
    called alpha=0 beta=20 in_first=5
}

# More trace than the ring holds, with a wait for the recorder before it could fill.
record_full() {
    record --full --ring-size 512K -- workload cpu=0 alpha=10 filler=50000 control=resume \
        filler=50000 control=resume filler=50000 thread beta=20
}
check_full() {
    never_said "lost"
    decodes_like_perf
    called alpha=10 filler=150000 beta=20
    [ "$(statistic trace_bytes)" -gt 524288 ] || fail "too little trace to go round the ring"
}

# The ring fills while the recorder is stopped, and tracing must come back afterwards.
record_full_ring() {
    record --full --ring-size 64K -- workload alpha=10 freeze-parent filler=100000 \
        signal-parent=18 control=resume beta=20
}
check_full_ring() {
    said "trace was lost [0-9]+ times? to a full ring"
    decodes
    called alpha=10 beta=20
    [ "$(calls filler)" -lt 100000 ] || fail "nothing was lost"
}

record_wrapped() {
    ptrace-rs record --snapshot-size 50k -- workload cpu=0 alpha=10 filler=100000 beta=20
}
check_wrapped() {
    said "50 KiB is rounded up to 64 KiB"
    decodes_like_perf
    called alpha=0 beta=20
}

# The second snapshot continues the first, and the third comes after the ring has gone round.
record_several_snapshots() {
    record --snapshot-size 64K --per-thread -- workload filler=30000 alpha=10 control=snapshot \
        beta=20 control=snapshot linked=5 filler=100000 gamma=30
}
check_several_snapshots() {
    said "Snapshot 3"
    decodes_like_perf
    called alpha=10 beta=20 in_linked=0 gamma_ray=30
}

# CPU 0's ring holds old trace, and so many switches follow that the oldest are pruned.
record_migration() {
    ptrace-rs record --snapshot-size 16K -- workload cpu=0 gamma=30 cpu=1 filler=100000 linked=5
    ptrace-rs record --snapshot-size 16K -o switches -- workload ping-pong=8000
}
check_migration() {
    decodes_like_perf
    called gamma_ray=30 in_linked=5
    # Each process is switched out and in for every round, and a record has 40 bytes.
    [ "$(wc -c <switches/data)" -lt $((8000 * 4 * 40 / 2)) ] || fail "old switches were kept"
    look_at switches
    decodes
    was_called alpha
    was_called beta
}

record_filter() {
    ptrace-rs record --filter outer --filter in_linked -- workload filler=1000 outer=10 linked=5
    with_status 1 ptrace-rs record --filter alpha --filter beta --filter outer -- workload
    with_status 1 ptrace-rs record -a --filter alpha -- workload
    ptrace-rs record --filter @liblinked -o library -- workload alpha=3 linked=5
    ptrace-rs record --filter alpha,gamma_ray -o range -- workload alpha beta gamma filler
}
check_filter() {
    said "need 3 address ranges, and this CPU has 2"
    said "cannot filter by a program's symbols while whole CPUs"
    decodes_like_perf
    equal "functions traced" "$(sort -u entered | xargs)" "in_linked outer"
    called outer=10 in_linked=5
    (look_at library && decodes && called in_linked=5 alpha=0)
    look_at range
    decodes
    called alpha=1 beta=1 gamma_ray=1 filler=0
}

record_resolutions() {
    for level in low normal high; do
        ptrace-rs record --timer-resolution "$level" -o "$level" -- workload
    done
    ptrace-rs record --pt-config cyc_thresh=4,noretcomp -o raw -- workload
    with_status 1 ptrace-rs record --pt-config mtc_period=2 -- workload
    with_setting /sys/module/virtual_pt/parameters/psb_cyc N ptrace-rs record -- workload alpha=10
}
check_resolutions() {
    config() { stock_perf evlist -f -v -i "$1" | grep -m1 -oE 'config: 0x[0-9a-f]+' | cut -c9-; }
    equal "configs" "$(config low) $(config normal) $(config high) $(config raw)" \
        "0x300e601 0x3082603 0x3082e03 0x3202e03"
    said "Choose from 0, 3, 6, 9"
    said "no cycle timing, so times come from MTC"
    decodes
    called alpha=10
}
