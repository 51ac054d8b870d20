# shellcheck shell=sh disable=SC2154 # guest.sh sets `target` and `recorder`
# Wherever the trace could go missing: it does not, or the recording says so.

# As `decodes`, where a `spin-ms` has run too many instructions to list. It misses tail calls.
decodes_calls() {
    ptrace-rs decode --stats stats.json
    ptrace-rs dump --calls --fields target >entered
    equal "decode errors" "$(statistic errors)" 0
}

# The most microseconds that any thread has in this account of the ledger.
time_in() {
    sed -n '/"time_ns"/,/}/p' stats.json |
        awk -v name="\"$1\":" '$1 == name && $2 + 0 > most { most = $2 + 0 } END { print int(most / 1000) }'
}

# within WHAT FOUND LEAST MOST
within() {
    [ "$2" -ge "$3" ] && [ "$2" -le "$4" ] && return
    fail "$1: found $2, expected $3 to $4"
}

# trust_says PATTERN: so ends the trust line, and --strict is content.
trust_says() {
    ptrace-rs report --strict >report.txt 2>trust.txt || fail "--strict: $(cat trust.txt)"
    grep -qE "; $1" trust.txt || fail "the trust line is: $(cat trust.txt)"
}

record_full_with_trigger() {
    record --full --snapshots 0 --cooldown 0s --trigger outer -- \
        workload cpu=0 parent-cpu=1 outer=1000 spin-ms=5 signal-parent=12 spin-ms=5 beta=20
}
check_full_with_trigger() {
    said "Mark 1: .* hit outer"
    said "Mark [0-9]+: SIGUSR2"
    decodes_calls
    called outer=1000 beta=20
    trust_says 'no gaps$'
}

# The thread never leaves its CPU, so only the recorder can get the trace going again.
record_stalled_ring() {
    for cpu in 0 1; do
        for whole in "" "-C$cpu"; do
            ptrace-rs record --full --ring-size 256K --timer-resolution low $whole -o "$cpu$whole" -- \
                workload parent-cpu=$((1 - cpu)) cpu=$cpu realtime alpha=10 freeze-parent \
                filler=150000 spin-ms=10 signal-parent=18 spin-ms=15 beta=20 2>"log$cpu$whole"
        done
    done
}
check_stalled_ring() {
    for name in 0 1 0-C0 1-C1; do
        reported=$(awk '/lost 1 time to a full ring/ { print int($12 * 1000) }' "log$name")
        within "microseconds reported lost in $name" "${reported:-0}" 10000 20000
        (
            look_at $name
            decodes_calls
            called alpha=10 beta=20
            # The kernel reports the loss a little late, and decoding resumes only at a PSB.
            within "microseconds drawn as lost" "$(time_in lost_data)" $((reported - 1000)) $((reported + 5000))
        )
    done
}

# One thread is computing when the trace stops, and stays on its CPU until after it has started.
record_pause() {
    for way in --scope=user --per-thread --scope=both -a; do
        workload cpu=0 background cpu=1+tell=told+await=go2+spin-ms=45+beta=20 await=go \
            sleep-ms=5 control=pause sleep-ms=20 control=resume join &
        read -r _ <told
        start_recorder --timer-resolution low $way -p $! -o "pause$way"
        go go2 && go
        wait "$recorder"
    done
}
check_pause() {
    for way in --scope=user --per-thread --scope=both -a; do
        (
            look_at "pause$way"
            decodes_calls
            called beta=20
            within "microseconds not recorded with $way" "$(time_in not_recorded)" 20000 25000
            within "microseconds in the kernel with $way" "$(time_in kernel)" 0 10000
            trust_says "nothing lost; not recorded"
            equal "the format's version" "$(cat perf.data/version)" 2
        )
    done
}

# The ring does not go round, so the two snapshots join up, with a moment missing between them.
record_snapshot_edge() {
    record --timer-resolution low -- workload parent-cpu=0 cpu=1 signal-parent=12 spin-ms=30 beta=20
}
check_snapshot_edge() {
    decodes_calls
    called beta=20
    within "microseconds not recorded" "$(time_in not_recorded)" 1 30000
    trust_says "nothing lost; not recorded"
}

record_filter_looks_back() {
    ptrace-rs record --snapshot-size 256K --filter beta -- workload beta=5 spin-ms=100
}
check_filter_looks_back() {
    never_said warning
    decodes_like_perf
    called beta=5
}

record_filter_in_child() {
    ptrace-rs record --filter beta@/job/workload -o child -- \
        sh -c 'workload beta=5 thread beta=7; true' 2>child-log
    ptrace-rs record --filter beta@/job/workload -- sh -c 'exec workload beta=5 thread beta=7'
}
check_filter_in_child() {
    grep "warning: the filter will miss the threads .* mapped /job/workload" child-log
    never_said warning
    decodes
    called beta=12
}

record_filter_loaded_late() {
    ptrace-rs record --filter in_first@/job/libfirst.so -o late -- \
        workload background idle load=libfirst.so plugin=5 2>late-log
    ptrace-rs record --filter in_first@/job/libfirst.so -- workload load=libfirst.so thread plugin=5
}
check_filter_loaded_late() {
    grep "warning: one thread has loaded /job/libfirst.so" late-log
    never_said warning
    decodes
    called in_first=5
}

record_filter_on_overlay() {
    insmod /job/overlay.ko
    mkdir empty merged
    mount -t overlay -o lowerdir=/job:empty overlay merged
    ptrace-rs record --filter beta -- merged/workload beta=5 thread beta=7
    umount merged
}
check_filter_on_overlay() {
    decodes
    if [ "$(calls beta)" = 0 ]; then
        said "merged/workload is on overlayfs"
    else
        called beta=12
        never_said warning
    fi
}

record_nothing_traced() {
    cp /bin/busybox /job/true
    chown 65534 /job/true
    chmod u+s /job/true
    ptrace-rs record -- /job/true
    rm /job/true
    ptrace-rs record --filter beta -- workload alpha=5
}
check_nothing_traced() {
    said "no instruction was traced: the command is probably setuid"
    said "no instruction was traced: the code in --filter did not run"
}

# A thread waits some 10 ms for a lock, and is woken on the CPU that the holder has just exited from.
record_wait_in_every_scope() {
    for way in --scope=user --scope=both "--scope=both -a"; do
        # shellcheck disable=SC2086 # the last is two flags
        ptrace-rs record --full --timer-resolution low $way -o "wait$(echo $way | tr -d ' ')" -- \
            workload cpu=1 parent-cpu=0 realtime contend=5 \
            background lock+sleep-ms=11+unlock sleep-ms=1 contend
    done
}
check_wait_in_every_scope() {
    for name in wait--scope=user wait--scope=both wait--scope=both-a; do
        (
            look_at $name
            decodes
            ptrace-rs explain contend >explained
            grep -m1 'cause:' explained | grep blocked
            ptrace-rs report --format folded >stacks
            # shellcheck disable=SC2016 # an awk program
            weigh='$0 ~ pattern { sum += $NF } END { print int(sum / 1000) }'
            # The vCPUs take turns, so the call may begin late in the holder's sleep.
            call=$(awk -v pattern=';contend' "$weigh" stacks)
            within "microseconds in the call in $name" "$call" 2000 15000
            within "microseconds blocked in $name" \
                "$(awk -v pattern='contend;.*blocked' "$weigh" stacks)" $((call * 9 / 10)) "$call"
            # There would be some, too, if the wake-up were drawn on the thread that exited.
            [ $name = wait--scope=user ] ||
                equal "microseconds untraced in $name" "$(awk -v pattern=untraced "$weigh" stacks)" 0
        )
    done
}
