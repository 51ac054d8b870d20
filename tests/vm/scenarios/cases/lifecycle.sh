# shellcheck shell=sh disable=SC2154 # guest.sh sets `target` and `recorder`
# How recordings start and end.

record_duration() {
    start_target alpha=10 idle
    start_recorder --duration 1s -p "$target"
    go
    wait "$recorder"
    kill "$target"
}
check_duration() {
    said "the duration is over"
    decodes
    called alpha=10
}

record_ctrl_c() {
    printf '\003' | terminal "Ctrl-C ends it" ptrace-rs record -- workload idle
}
check_ctrl_c() {
    said "Wrote perf.data .*interrupted"
    decodes
}

record_terminated() { ptrace-rs record -- workload alpha=10 signal-parent=15 idle; }
check_terminated() {
    said "Wrote perf.data .*interrupted"
    decodes
    called alpha=10
}

record_crash() { with_status 139 ptrace-rs record -- workload alpha=10 crash; }
check_crash() {
    said "SIGSEGV"
    decodes
    called alpha=10
}

record_target_killed() {
    for signal in SEGV KILL; do
        start_target alpha=10 tell=told idle
        start_recorder -p "$target"
        go && read -r _ <told
        kill -s "$signal" "$target"
        wait "$recorder"
    done
}
check_target_killed() {
    said "the earlier recording is now perf.data.old"
    decodes
    called alpha=10
    look_at perf.data.old
    decodes
    called alpha=10
}

record_bracketed_requests() { record --start-paused --per-thread -- workload gamma=3 bracketed=1000; }
check_bracketed_requests() {
    decodes_like_perf
    called alpha=1000 beta=0 gamma_ray=0
}

record_control() {
    start_recorder --keep-running -- workload alpha=10 tell=told await=go exit=5
    read -r _ <told
    [ "$(ask snapshot)" = ok ]
    ask dance
    [ "$(ask stop)" = ok ]
    # By the answer, the recording is complete.
    cp -a perf.data at-answer
    go
    with_status 5 wait "$recorder"
}
check_control() {
    said "^error: the commands are"
    diff -r at-answer perf.data
    decodes
    called alpha=10
}

record_recorder_killed() {
    start_recorder -- workload alpha=10 control=snapshot beta=20 tell=told await=go tell=told
    read -r _ <told
    # Files are copied in the background, and appear whole.
    until [ "$(find perf.data/symfs -type f -name '[lw]*' | wc -l)" = 4 ]; do :; done
    kill -9 "$recorder"
    go && read -r _ <told
}
check_recorder_killed() {
    decodes_like_perf
    is_unfinished
    called alpha=10 beta=0
}

# The disk is filled after the first snapshot, when the images are safe.
record_disk_full() {
    mkdir disk
    mount -t tmpfs -o size=8m tmpfs disk
    start_recorder -o disk/perf.data -- workload alpha=10 control=snapshot tell=told await=go \
        filler=50000 beta=20
    read -r _ <told
    until [ "$(find disk/perf.data/symfs -type f -name '[lw]*' | wc -l)" = 4 ]; do :; done
    with_status 1 dd if=/dev/zero of=disk/ballast bs=64k
    go
    with_status 1 wait "$recorder"
    cp -a disk/perf.data .
    umount disk
}
check_disk_full() {
    said "cannot write the recording: No space left"
    decodes
    is_unfinished
    called alpha=10 beta=0
}

record_huge_command_line() {
    # shellcheck disable=SC2046 # one argument for each word
    ptrace-rs record --snapshot-size 64K -- workload \
        $(awk 'BEGIN { for (i = 0; i < 300; i++) printf "ignore=%0999d\n", i }') alpha=10
}
check_huge_command_line() {
    decodes_like_perf
    called alpha=10
}

# Both timelines are made in the guest, since the host's debug files may give more names.
record_decode_at_once() {
    ptrace-rs record --decode=at-once.fxt -- workload alpha=10
    ptrace-rs decode -o later.fxt
}
check_decode_at_once() {
    decodes
    called alpha=10
    cmp at-once.fxt later.fxt
}

record_missing_command() {
    ptrace-rs record -- workload
    with_status 127 ptrace-rs record -- no-such-command
    with_status 127 ptrace-rs record --trigger main -- no-such-command
    with_status 126 ptrace-rs record -- /job
}
check_missing_command() {
    said "cannot run no-such-command"
    [ ! -e perf.data.old ] || fail "a failed start replaced the recording"
}
