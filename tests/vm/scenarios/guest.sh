# shellcheck shell=sh
# What the record_ half of a scenario can use. The guest's shell is busybox's.

# Scenarios wait for FIFOs and exits, never for time. This only turns a hang into a failure.
PATIENCE_SECONDS=20

# slow NAME...: scenarios that only a run with ALL=1 includes. The host has chosen by now.
slow() { :; }

# with_status STATUS COMMAND...: COMMAND must exit with STATUS.
with_status() {
    expected=$1 status=0
    shift
    "$@" || status=$?
    [ "$status" = "$expected" ] || { echo "exit status $status, not $expected: $*" && false; }
}

# with_setting FILE VALUE COMMAND...: runs COMMAND while FILE, in /proc or /sys, holds VALUE.
with_setting() {
    saved=$(cat "$1") status=0
    echo "$2" >"$1"
    (shift 2 && "$@") || status=$?
    echo "$saved" >"$1"
    return "$status"
}

as_nobody() { workload user=65534 exec "$@"; }

# record ARGUMENT...: with the FIFOs that the workload's `control` steps use.
record() { ptrace-rs record --control control --control-ack ack "$@"; }

# start_target STEP...: starts the workload, which waits for `go` before its steps. Sets `target`.
start_target() {
    workload tell=told await=go "$@" &
    # shellcheck disable=SC2034 # for the scenarios
    read -r target <told
}

go() { echo >"${1:-go}"; }

# start_recorder ARGUMENT...: returns once it is ready. Sets `recorder`.
start_recorder() {
    ptrace-rs record --control control --control-ack ack --ready-fd 3 "$@" 3>ready &
    # shellcheck disable=SC2034 # for the scenarios
    recorder=$!
    [ "$(cat ready)" = ready ]
}

# ask COMMAND: prints the recorder's answer.
ask() {
    echo "$1" >control
    head -n 1 ack
}

run_scenarios() {
    mkdir -p /dev/pts
    mount -t devpts devpts /dev/pts
    # The recorder must not need it.
    mv /bin/perf /bin/stock-perf
    for name in "$@"; do
        mkdir -m 777 "/out/$name"
        cd "/out/$name" || return
        mkfifo -m 666 control ack ready told go go2
        set +e
        (set -e && "record_$name") >guest-log 2>&1 &
        scenario=$!
        (sleep "$PATIENCE_SECONDS" && echo "timed out" >>guest-log && kill -9 "$scenario") &
        watchdog=$!
        wait "$scenario"
        echo $? >guest-status
        driver-complaints >>guest-log || echo 1 >guest-status
        kill "$watchdog"
        set -e
        rm control ack ready told go go2
        echo "recorded $name"
    done
}
