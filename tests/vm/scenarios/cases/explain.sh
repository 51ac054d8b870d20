# shellcheck shell=sh
# `explain` on what the recorder makes of the workloads whose waits have a known cause.

slow chains_in_cpp chains_in_rust

# build_workload NAME FOLDER
# shellcheck disable=SC2154 # `run` sets `project`
build_workload() {
    install_packages g++ make jq
    make -s -C "$project/samples/workloads" OUT="$2/../workloads" "$1"
    cp "$2/../workloads/$1/waits" "$2/$1"
}

# The chain of each call that the filter picks, as in causes.tsv, and then its evidence and its times.
chains() {
    jq --raw-output 'def bare: sub(".*::"; "");
        (.function | bare) as $function | .slowest[] | select('"$1"') | [
            $function, .cause.kind, (.cause.function | bare),
            ([.waits[] | "\(.thread):\(.stack[-2:] | map(bare) | join(";"))"] | join(" ") | sub("^$"; "-")),
            ([.waits[].evidence] | unique | join(" ")), .start_ns, .duration_ns
        ] | @tsv'
}

# times_without_a_cpu RECORDING: by perf, when threads other than the bystanders could have run.
times_without_a_cpu() {
    stock_perf script -i "$1/data" --no-itrace --show-switch-events --ns -F comm,tid,time,event,trace | awk '
        /sched_waking/ { match($0, / pid=[0-9]+/); since[substr($0, RSTART + 5, RLENGTH - 5)] = $3 * 1e9 }
        /SWITCH OUT/ { since[$2] = /preempt/ ? $3 * 1e9 : 0 }
        /SWITCH IN/ && since[$2] && $1 !~ /^(busy-.|letters|ticks)$/ { printf "%.0f\t%.0f\n", since[$2], $3 * 1e9 }'
}

# undisturbed TIMES: leaves out the calls of which those times fill a quarter. The recorder and the
# bystanders now and then do take a CPU, and the true chain is then not the planted one.
undisturbed() {
    awk -F '\t' 'NR == FNR { from[NR] = $1; to[NR] = $2; next }
        {
            lost = 0
            for (i in from) {
                overlap = (to[i] < $6 + $7 ? to[i] : $6 + $7) - (from[i] > $6 ? from[i] : $6)
                if (overlap > 0) lost += overlap
            }
        }
        lost < $7 / 4' "$1" -
}

take_four_recordings() {
    for scope in user both; do
        ptrace-rs record --full --scope $scope -o seen-$scope -- "$1"
        ptrace-rs record --full --scope $scope --no-wakeups -o likely-$scope -- "$1"
    done
}

has_the_planted_chains() {
    truth=$project/samples/workloads/waits/causes.tsv
    for name in seen-user seen-both likely-user likely-both; do
        cut -f1 "$truth" | while read -r function; do
            ptrace-rs explain $name "$function" --top 25 --json | chains '.number % 5 == 0'
        done >$name.tsv
        times_without_a_cpu $name >$name.runnable
        { sed 's/$/\t/' "$truth" | grep -vFf - $name.tsv || true; } | undisturbed $name.runnable >$name.wrong
        planted=$(cut -f1-4 $name.tsv | grep -cxFf "$truth") wrong=$(wc -l <$name.wrong)
        figure "$name $planted planted, $((35 - planted - wrong)) disturbed, $wrong wrong "
        equal "slow calls" "$(wc -l <$name.tsv)" 35 && [ "$planted" -ge 30 ] || return
        case $name in
        seen*) equal "wrong chains in $name" "$(cat $name.wrong)" "" && equal "likely ones" "$(grep -c likely $name.tsv)" 0 ;;
        *) [ "$wrong" -le 3 ] && equal "wrong and seen" "$(grep -c seen $name.wrong)" 0 ;;
        esac || return
    done
}

prepare_chains_in_cpp() { build_workload waits "$1"; }
record_chains_in_cpp() { take_four_recordings waits; }
check_chains_in_cpp() { has_the_planted_chains; }

prepare_chains_in_rust() { build_workload rust-waits "$1"; }
record_chains_in_rust() { take_four_recordings rust-waits; }
check_chains_in_rust() { has_the_planted_chains; }
