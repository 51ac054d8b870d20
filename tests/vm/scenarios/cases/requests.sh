# shellcheck shell=sh disable=SC2154 # `run` sets `project` and `here`
# Tasks and marked requests, in the programs of ../requests.

slow marker_cost tasks_from_clang tasks_unoptimised

# build_coroutines COMPILER OPTIMISATION OUTPUT
build_coroutines() {
    install_packages g++ jq
    "$1" -std=c++20 "$2" -gdwarf-4 -Wall -Werror "$here/requests/coroutines.cc" -o "$3"
}

# build_executor OPT_LEVEL OUTPUT
build_executor() {
    install_packages jq
    set -- "-Copt-level=$1" "$2" "$work/libptrace_rs_markers.rlib"
    rustc --edition 2021 -D warnings "$1" --crate-type lib --crate-name ptrace_rs_markers \
        "$project/markers/src/lib.rs" -o "$3"
    rustc --edition 2024 -D warnings "$1" -g --extern ptrace_rs_markers="$3" \
        "$here/requests/executor.rs" -o "$2"
}

line_of_slow_await() { grep -n 'the slow await' "$here/requests/$1" | cut -d: -f1; }

# from JSON FILTER: what the filter picks, on one line.
from() { jq --raw-output "$2" "$1" | xargs; }

prepare_markers() {
    install_packages jq
    gcc -O2 -g -Wall -Werror -I"$project/include" "$here/requests/pool.c" -o "$1/pool"
}
record_markers() { ptrace-rs record --full --no-wakeups -- sh -c 'exec pool >bounds'; }
check_markers() {
    ptrace-rs report --requests --top 0 --format json --strict >list.json
    jq --raw-output '.requests | sort_by(.id)[] | select(.whole) | [.id, .duration_ns] | @tsv' list.json >found
    # The program's two bounds for each id follow its duration.
    od -An -v -tu8 -w16 bounds | paste found - >compared
    equal "right durations" "$(awk '$1 == NR - 1 && $2 >= $3 && $2 <= $4' compared | wc -l)" 10000
    ptrace-rs explain order --slower-than 5ms --json >order.json
    equal "the slow request" "$(from order.json '.slowest[] | select(.id == 7779) | .cause.function, .instants[].name')" \
        "reindex stale index"
    figure "10,000 durations within bounds $(awk '{ print $4 - $3 }' compared | sort -n | sed -n 5000p) ns apart at the median"
}

prepare_marker_cost() {
    gcc -O2 -Wall -Werror -I"$project/include" "$here/requests/ticks.c" -o "$1/ticks"
    gcc -O2 -Wall -Werror -I"$project/include" -DPTRACE_RS_NO_MARKERS "$here/requests/ticks.c" -o "$1/no-ticks"
}
record_marker_cost() {
    ptrace-rs record --full -o with -- ticks
    ptrace-rs record --full -o without -- no-ticks
}
check_marker_cost() {
    ptrace-rs report without --stats stats.json
    set -- "$(statistic instructions)" "$(statistic trace_bytes)"
    ptrace-rs report with --stats stats.json
    set -- $((($(statistic instructions) - $1 + 10000) / 20000)) $((($(statistic trace_bytes) - $2 + 10000) / 20000))
    figure "$1 instructions and $2 bytes for each marker"
    case ${CPU_PROFILE:-} in
    server) [ "$1" -le 12 ] && [ "$2" -le 30 ] ;;
    *) [ "$1" -le 420 ] && [ "$2" -le 70 ] ;;
    esac
}

# has_the_sessions RECORDING POLLS
has_the_sessions() {
    ptrace-rs explain "$1" session --top 60 --json --strict >sessions.json
    equal "tasks" "$(from sessions.json '.unit, .calls, .cut_calls')" "task 60 0"
    equal "polls" "$(from sessions.json '[.slowest[].pieces | length] | unique[]')" "$2"
    [ "$(from sessions.json '[.slowest[].id] | unique | length')" -lt 30 ]
    equal "the slow row" "$(from sessions.json '.slowest[] | select(.number == 25) |
        .duration_ns > 10e6, .cause.kind, .cause.line')" "true await $(line_of_slow_await coroutines.cc)"
    equal "the large reply" "$(from sessions.json '.slowest[] | select(.number == 45) | .cause.function')" \
        "compress(int)"
}

prepare_tasks_in_cpp() { build_coroutines g++ -O2 "$1/coroutines"; }
record_tasks_in_cpp() {
    ptrace-rs record --full --task session -- coroutines
    ptrace-rs record --task session -o snapshot -- coroutines
    with_status 1 ptrace-rs record --task compress -o refused -- coroutines
}
check_tasks_in_cpp() {
    has_the_sessions perf.data 3
    has_the_sessions snapshot 3
    said 'compress. is no async function'
}

prepare_tasks_from_clang() {
    install_packages clang
    build_coroutines clang++ -O2 "$1/clang-coroutines"
}
record_tasks_from_clang() { ptrace-rs record --full --task session -- clang-coroutines; }
# Clang runs the part before the first suspension in the function that creates the coroutine.
check_tasks_from_clang() { has_the_sessions perf.data 2; }

# has_the_jobs RECORDING
has_the_jobs() {
    ptrace-rs explain "$1" Store::commit --json --strict >tasks.json
    equal "tasks" "$(from tasks.json '.calls, .cut_calls')" "39 1"
    equal "the slow task" "$(from tasks.json '.slowest[0] | .number, .duration_ns > 10e6, .cause.kind,
        (.pieces | map(.tid) | unique | length), (.pieces[3].waited_at.stack[1] | test("flush"))')" "30 true await 4 true"
    equal "its await" "$(from tasks.json '.slowest[0].cause.line')" "$(line_of_slow_await executor.rs)"
    ptrace-rs explain "$1" job --json --strict >jobs.json
    equal "the marked future" "$(from jobs.json '.calls, (.slowest[0] | .id, .cause.kind, .instants[].name)')" \
        "40 29 await flushing"
}

prepare_tasks_in_rust() { build_executor 3 "$1/executor"; }
record_tasks_in_rust() {
    ptrace-rs record --full --task Store::commit --task audit --task relay -- executor
}
check_tasks_in_rust() {
    has_the_jobs perf.data
    ptrace-rs report --format json >report.json
    set -- '.requests[] | select(.kind == "task") | select(.name | test("'
    equal "audits" "$(from report.json "$1"'audit")) | .durations.count, .cut, .ends_inferred')" "39 1 0"
    # The dropped one is either seen to be unfinished, or said to be in doubt.
    equal "relays" "$(from report.json "$1"'relay")) | .durations.count + .cut, .cut + .ends_inferred > 0')" "40 true"
    equal "whole relays" "$(from report.json "$1"'relay")) | .cut <= 1, .durations.max_ns > 10e6')" "true true"
    stock_perf script -f --symfs perf.data/symfs --itrace=e >perfs
    # perf gives up on an emulated value that an interrupt divides.
    equal "perf's errors" "$(grep 'trace error' perfs | grep -vc 'Broken emulated ptwrite')" 0
    # Three functions are polled four times for each job, but twice for the dropped one.
    equal "perf's polls" "$(grep -c ' task: ' perfs)" $((3 * (39 * 4 + 2)))
}

prepare_tasks_unoptimised() {
    build_coroutines g++ -O0 "$1/plain-coroutines"
    build_executor 0 "$1/plain-executor"
}
record_tasks_unoptimised() {
    ptrace-rs record --full --task session -o cpp -- plain-coroutines
    ptrace-rs record --full --task Store::commit -o rust -- plain-executor
}
check_tasks_unoptimised() {
    has_the_sessions cpp 3
    has_the_jobs rust
}
