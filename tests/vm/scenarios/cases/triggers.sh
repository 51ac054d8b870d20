# shellcheck shell=sh disable=SC2154 # guest.sh sets `target` and `recorder`
# Triggers. The workload calls a function with the call's number and 7.

record_trigger() { ptrace-rs record --trigger beta -- workload alpha=10 beta idle; }
check_trigger() {
    decodes_like_perf
    called main=1 alpha=10
    hits beta:0:7
}

record_trigger_on_later_thread() {
    start_target alpha=10 thread gamma=3+beta idle
    start_recorder --trigger beta -p "$target"
    go
    wait "$recorder"
    # The target outlives the recording, and is not left stopped.
    grep -q 'State:.[RS]' "/proc/$target/status"
    kill "$target"
}
check_trigger_on_later_thread() {
    decodes
    called alpha=10 gamma_ray=3
    hits beta:0:7
}

# Each `control=resume` does nothing but wait until the recorder has dealt with what came before.
record_trigger_forms() {
    record --snapshots 0 --cooldown 0s --trigger in_linked --trigger "workload.c:$TRIGGER_LINE" \
        --trigger "$BETA_ADDRESS" --trigger in_first@/job/libfirst.so -- \
        workload linked control=resume outer control=resume beta control=resume \
        load=libfirst.so control=resume plugin=1 control=resume gamma=3
}
check_trigger_forms() {
    decodes_like_perf
    called main=1 gamma_ray=3
    hits in_linked:0:7 outer:0:7 beta:0:7 in_first:0:7
}

# The main thread is not traced, so its call must not fire.
record_trigger_in_one_thread() {
    workload background tell=told+await=go2+alpha=10+beta await=go gamma tell=told idle &
    target=$!
    read -r thread <told
    start_recorder --full -t "$thread" --trigger beta --trigger gamma_ray
    go
    read -r _ <told
    go go2
    wait "$recorder"
    kill "$target"
}
check_trigger_in_one_thread() {
    decodes_like_perf
    called alpha=10
    hits beta:0:7
}

record_magic_trace_marker() { ptrace-rs record --trigger . -- workload alpha=3 magic idle; }
check_magic_trace_marker() { hits magic_trace_stop_indicator:0:7; }

record_header_marker() { ptrace-rs record --trigger . -- workload requests=61 idle; }
check_header_marker() {
    said "hit ptrace_rs_trigger .arg0 0x[0-9a-f]{8}, arg1 0x3d"
    decodes
    called usleep=1
    # The elapsed time is in no other event, so finding it finds the instant's arguments.
    elapsed=$(sed -n 's/.*(arg0 0x\([0-9a-f]*\),.*/\1/p' guest-log)
    od -An -v -tx8 -w8 trace.fxt | grep -A3 " 0*$elapsed\$" | grep ' 0*3d$'
}

record_slow_span() {
    ptrace-rs record --trigger-span request_begin,request_end --slower-than 200ms -- \
        workload requests=61 idle
}
check_slow_span() {
    decodes
    called usleep=1
    hits request_end:61:1
}

# The second beta falls in the cooldown, and the recording ends with SIGUSR2 as second snapshot.
record_cooldown() {
    record --trigger beta --snapshots 2 --cooldown 1h -- \
        workload beta control=resume beta control=resume gamma=3 signal-parent=12 idle
}
check_cooldown() {
    said "Snapshot 2.*SIGUSR2"
    decodes_like_perf
    called gamma_ray=3
    hits beta:0:7
}

record_trigger_never_fires() { ptrace-rs record --trigger beta -- workload alpha=10; }
check_trigger_never_fires() {
    said "the trigger never fired"
    decodes
    called alpha=10
    hits
}

record_unknown_trigger() { with_status 1 ptrace-rs record --trigger gama_ray -- workload tell=ran; }
check_unknown_trigger() {
    said "^ +gamma_ray"
    said "inlined"
    equal "files left behind" "$(find . -mindepth 1 ! -name 'guest-*' ! -name check-log)" ""
}

# Opening tracepoints patches the kernel, which takes too long in the guest to do a hundred times.
slow hot_trigger
record_hot_trigger() {
    for _ in $(seq 100); do
        ptrace-rs record --no-wakeups --snapshot-size 256K --trigger alpha -- workload hot
    done
}
check_hot_trigger() {
    equal "runs that saw the first call" "$(grep -c 'hit alpha (arg0 0x0,' guest-log)" 100
    decodes
}

# The recorder is stopped for 50 ms after the hit: once while little happens, and once while the
# ring goes round. With --after, no kernel freezes the trace.
record_late_recorder() {
    ptrace-rs record --trigger beta --after 1ns -- workload freeze-parent gamma=3 beta sleep-ms=50 \
        signal-parent=18 idle 2>kept-log
    ptrace-rs record --trigger beta --after 1ns --snapshot-size 16K --per-thread -o lost -- \
        workload freeze-parent beta sleep-ms=50 filler=50000 signal-parent=18 idle
}
check_late_recorder() {
    equal "warnings when the hit was kept" "$(grep warning kept-log)" ""
    decodes
    called gamma_ray=3 beta=1
    said "the trigger hit was overwritten"
}

record_pickers() {
    printf 'gammara\r' | terminal "Function to" ptrace-rs record --trigger '?' -o function -- \
        workload gamma idle
    workload ignore=haystack tell=told idle &
    read -r target <told
    printf 'haystack\r' | terminal "Process to" ptrace-rs record --duration 0s
    echo "$target" >target
    kill "$target"
    with_status 2 ptrace-rs record </dev/null
}
check_pickers() {
    said "hit gamma_ray"
    said "nothing to trace"
    stock_perf script -f --no-itrace --show-task-events | grep "COMM: workload:$(cat target)/"
}

record_trigger_in_child_of_all_cpus() {
    record -a --snapshot-size 64K --trigger beta@/job/workload -- sh -c 'workload control=resume beta; true'
}
check_trigger_in_child_of_all_cpus() { hits beta:0:7; }
