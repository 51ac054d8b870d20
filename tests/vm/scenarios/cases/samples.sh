# shellcheck shell=sh
# Samples beside a trace, generated code, and the forms in which stock perf writes a trace.

# stacks RECORDING: each stack with its number of calls.
stacks() { ptrace-rs report "$1" --format folded --weight calls --stats stats.json && grep -q '"errors": 0,' stats.json; }

# ends_in_the_sample RECORDING: there are enough samples, and each has a chain down to its function.
ends_in_the_sample() {
    ptrace-rs dump "$1" --samples --json --fields sym,chain >chains
    [ "$(wc -l <chains)" -ge 50 ]
    equal "chains that end elsewhere" "$(grep -cvE '^\{"sym":("[^"]*"),"chain":\[.*\1\]\}$' chains)" 0
}

record_events() { ptrace-rs record --events page-faults,cpu-clock/period=20000/ -- workload alpha=200000; }
check_events() {
    ends_in_the_sample perf.data
    grep -qE '"main".*"alpha"' chains
    equal samples "$(wc -l <chains)" \
        "$(stock_perf script -i perf.data/data --no-itrace -F event | grep -cE 'page-faults|cpu-clock')"
    ptrace-rs report --event page-faults | grep -q ld-linux
}

copy="dd if=/dev/zero of=/dev/null bs=16k count=3000"
record_aux_samples() {
    # shellcheck disable=SC2086 # it is a command with its arguments
    ptrace-rs record --aux-sample --scope both --events cpu-clock/period=40000/ -- $copy &&
        stock-perf record --no-bpf-event --kcore --aux-sample=8192 -e '{intel_pt//,cpu-clock/period=40000/}' -o stock -- $copy &&
        ptrace-rs pack stock -o packed
}
check_aux_samples() {
    for recording in perf.data packed; do
        ends_in_the_sample $recording
        grep -qE '"\[system call\]".*"ksys_read","vfs_read","read_zero"' chains
        equal "read_zero under another caller" "$(grep -E '\[.*,"read_zero"' chains | grep -cv '"vfs_read","read_zero"')" 0
    done
}

record_generated_code() {
    ptrace-rs record -o dumped -- jit dump
    record -o mapped -- jit map
    ptrace-rs record --scope both -o with-kernel -- jit dump
}
check_generated_code() {
    for recording in dumped mapped with-kernel; do
        stacks $recording >folded
        grep -q 'main;first version;callback 3$' folded
        grep -q 'main;second version;callback 5$' folded
        grep -qE 'main;second version;\[signal\];on_trap 5$' folded
    done
}

# CYC packets time them, since the emulated CPU gives perf no ratio for MTC packets.
record_perf_forms() {
    trace() { stock-perf record --no-bpf-event "$@" -- workload alpha=300 beta; }
    trace -e intel_pt/cyc/u -o plain.raw
    trace -e intel_pt/cyc/u -o - >pipe.raw
    trace -e intel_pt/cyc/u -z -o zstd.raw
    trace -e intel_pt/cyc/u -z -o - >zstd-pipe.raw
    trace -e intel_pt/tsc=0,mtc=0/u --per-thread --no-timestamp -o untimed.raw
    for raw in *.raw; do ptrace-rs pack "$raw" -o "${raw%.raw}"; done
}
check_perf_forms() {
    stacks plain | grep ';main;' | grep -E 'alpha|beta' >expected
    grep -q 'alpha 300$' expected
    for form in pipe zstd zstd-pipe untimed; do
        stacks $form | grep ';main;' | grep -E 'alpha|beta' | diff expected -
    done
}
