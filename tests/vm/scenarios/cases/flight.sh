# shellcheck shell=sh disable=SC2154 # guest.sh sets `target` and `recorder`
# The flight recorder.

# Fifty calls in a shuffled order. A sleep in the guest can overrun by milliseconds on a busy host, so
# the five longest stand well apart: 2 to 46 ms, and 150 to 190.
record_keep_worst() {
    steps=$(awk 'BEGIN { for (i = 1; i <= 50; i++) {
        rank = i * 37 % 50
        printf "planted=%d sleep-ms=10 ", rank < 45 ? 2 + rank : 10 * rank - 300 } }')
    # shellcheck disable=SC2086 # one step a word
    start_recorder --trigger planted --slower-than 1ms --keep 5 --snapshot-size 64K --filter planted -- \
        workload cpu=0 parent-cpu=0 realtime control=snapshot $steps sleep-ms=100 control=resume tell=told await=go
    read -r _ <told
    for snapshot in perf.data/snapshots/*; do
        ptrace-rs report "$snapshot" --strict | grep -q planted
        basename "$snapshot" >>during-the-run
    done
    go && wait "$recorder"
}
check_keep_worst() {
    # shellcheck disable=SC2046 # one number a word
    equal "the kept calls' arguments" "$(printf '%d\n' $(grep -Ff during-the-run guest-log |
        sed 's/.*arg0 \(0x[0-9a-f]*\).*/\1/') | sort -n | xargs)" "150 160 170 180 190"
    equal "the snapshots at the end" "$(ls -A perf.data/snapshots)" "$(cat during-the-run)"
    never_said warning
    ptrace-rs decode --strict
}

# Each snapshot has the whole ring. Together they must show each call once.
record_kept_snapshots_join() {
    record --keep 9 -- workload alpha=10 control=snapshot fork beta=20 control=snapshot thread gamma=30
}
check_kept_snapshots_join() {
    decodes
    called main=1 alpha=10 beta=20 gamma_ray=30
    ptrace-rs report --strict >/dev/null
    ln -s perf.data/snapshots/000002 second
    look_at second
    decodes_like_perf
    called main=1 alpha=10 beta=20 gamma_ray=0
}

record_paused_stays_small() {
    for mode in --snapshot-size=256K --full; do
        record "$mode" -o "paused$mode" -- workload alpha=10 control=pause ping-pong=3000 churn=300 \
            control=resume gamma=3
    done
}
check_paused_stays_small() {
    for mode in --snapshot-size=256K --full; do
        (
            look_at "paused$mode"
            decodes
            called alpha=10 beta=0 gamma_ray=3
            within "sideband records with $mode" \
                "$(stock_perf script -f --no-itrace --show-switch-events --show-task-events | grep -c PERF_RECORD)" 5 100
        )
    done
}

# A thread leaves a quiet CPU for one whose ring and switches are then overwritten, and comes back.
record_forgotten_switches() {
    record --snapshot-size 64K --timer-resolution low -- workload cpu=0 alpha=10 cpu=1 beta=5 \
        fork times=3000 sleep-ms=0+filler=20 cpu=0 gamma=3 control=stop idle
}
check_forgotten_switches() {
    decodes
    called alpha=10 beta=0 gamma_ray=3
    [ "$(time_in not_recorded)" -gt 0 ] || fail "the time on the other CPU is not marked"
    within "switches" "$(stock_perf script -f --no-itrace --show-switch-events | grep -c PERF_RECORD)" 10 4000
}

mount_cgroups() {
    [ -d /cgroups ] || { mkdir /cgroups && mount -t cgroup2 none /cgroups; }
    echo +pids >/cgroups/cgroup.subtree_control
}

# in_service STEP...: runs the workload in the cgroup, from a path that only its mount namespace has.
# It is moved there while it waits, as by a container runtime.
in_service() {
    unshare -m sh -c 'mount -t tmpfs none /srv && cp /job/workload /job/liblinked.so /srv &&
        (usleep 2000 && echo $$ >/cgroups/system.slice/shop.service/cgroup.procs) && exec /srv/workload "$@"' sh "$@"
}

record_cgroup() {
    service=/cgroups/system.slice/shop.service
    mount_cgroups && mkdir -p /srv "$service"
    in_service tell=told await=go alpha=10 &
    read -r _ <told
    first=$!
    start_recorder --cgroup shop 2>log
    go && wait "$first"
    workload gamma=7
    in_service alpha=20 tell=told await=go &
    read -r _ <told && ask resume && go && wait $!
    # As systemd restarts a service.
    rmdir "$service" && mkdir "$service"
    until grep -q "traced again" log; do usleep 5000; done
    in_service thread beta=40 tell=told await=go &
    read -r _ <told && ask resume && go && wait $!
    ask stop && wait "$recorder"
    cat log
}
check_cgroup() {
    said "the cgroup was removed"
    decodes
    called alpha=30 beta=40 gamma_ray=0
    [ -f perf.data/symfs/srv/workload ] || fail "the service's program was not saved"
    ptrace-rs report --strict >/dev/null
    stock_perf script -f --symfs perf.data/symfs --itrace=e >/dev/null
}

# The same function runs outside the cgroup too, and must not fire there.
record_cgroup_trigger() {
    mount_cgroups && mkdir /cgroups/till
    start_recorder --cgroup /cgroups/till --trigger planted@/job/workload --slower-than 1ms --keep 3
    workload control=resume planted=9
    sh -c '(usleep 2000 && echo $$ >/cgroups/till/cgroup.procs) &&
        exec workload control=resume planted=5 control=stop'
    wait "$recorder"
}
check_cgroup_trigger() {
    equal snapshots "$(cd perf.data/snapshots && echo * | sed 's/-[0-9]*us/-span/')" "000001-span 000002"
    said "in planted .arg0 0x5,"
    decodes
    called planted=1
}

# The disk is filled after the first, second or third snapshot. The next has its reserve, later ones
# are lost until there is room again, and all that were answered with `ok` must be whole.
record_disk_fills() {
    mkdir -p /small && mount -t tmpfs -o size=12m none /small
    for before in 1 2 3; do
        start_target times=99 filler=20000+alpha=10+tell=told+await=go
        start_recorder -p "$target" --keep 99 --snapshot-size 32K -o /small/perf.data
        number=0 answer=ok
        while [ "$answer" = ok ]; do
            go && read -r _ <told
            [ $number != "$before" ] || cat /dev/zero >/small/filler 2>/dev/null || true
            answer=$(ask snapshot) number=$((number + 1))
        done
        rm /small/filler
        [ $number -gt $((before + 1)) ] && [ "$(ask snapshot)" = ok ]
        ask stop && with_status 1 wait "$recorder"
        kill "$target"
        mv /small/perf.data "lost-$number-after-$before"
    done
    umount /small
}
check_disk_fills() {
    said "could not be saved: No space"
    for recording in lost-*-after-?; do
        lost=$(echo "$recording" | cut -d- -f2)
        equal snapshots "$(ls -A "$recording/snapshots")" "$(seq -f %06g $((lost + 2)) | sed "${lost}d")"
        for number in 000001 $(printf '%06d ' $((lost - 1)) $((lost + 1))); do
            ln -s "$recording/snapshots/$number" "$recording.$number"
            (look_at "$recording.$number" && decodes && was_called alpha)
        done
    done
}

# The disk is filled after a random delay, and so often while a snapshot is being written.
slow disk_fills_at_random
record_disk_fills_at_random() {
    mkdir -p /small && mount -t tmpfs -o size=8m none /small
    for round in $(seq 10); do
        start_target times=999 filler=20000+alpha=10+tell=told+await=go
        start_recorder -p "$target" --keep 999 --snapshot-size 32K -o /small/perf.data
        delay=$(($(od -An -N2 -tu2 /dev/urandom) * 3))
        { usleep "$delay" && cat /dev/zero >/small/filler 2>/dev/null; } &
        filler=$! finished=0
        while go && read -r _ <told && [ "$(ask snapshot)" = ok ]; do finished=$((finished + 1)); done
        wait "$filler" || true
        echo "round $round: filled after $delay us, $finished snapshots finished"
        cp -a /small/perf.data "round-$round-finished-$finished"
        rm /small/filler
        ask stop && with_status 1 wait "$recorder"
        kill "$target"
        rm -r /small/perf.data
    done
    umount /small
}
check_disk_fills_at_random() {
    total=0
    for recording in round-*-finished-*; do
        finished=${recording##*-} total=$((total + finished))
        for number in $(seq -f %06g "$finished"); do
            ln -sfn "$recording/snapshots/$number" "snapshot-$number-of-$recording"
            (look_at "snapshot-$number-of-$recording" && decodes && was_called alpha)
        done
    done
    within "finished snapshots" "$total" 10 9999
    echo "figure: $total finished snapshots are whole"
}
