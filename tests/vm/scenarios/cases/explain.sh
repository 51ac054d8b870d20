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

# The chain of each call that the filter picks, as in causes.tsv, and then its evidence. The
# recorder is left out, which now and then does take a holder's CPU.
chains() {
    jq --raw-output 'def bare: sub(".*::"; "");
        (.function | bare) as $function | .slowest[] | select('"$1"') | [
            $function, .cause.kind, (.cause.function | bare),
            ([.waits[] | select(.thread != "ptrace-rs") | "\(.thread):\(.stack[-2:] | map(bare) | join(";"))"] | join(" ") | sub("^$"; "-")),
            ([.waits[] | select(.thread != "ptrace-rs").evidence] | unique | join(" "))
        ] | @tsv'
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
        right=$(cut -f1-4 $name.tsv | grep -cxFf "$truth")
        figure "$name $right of $(wc -l <$name.tsv) "
        case $name in
        seen*) equal "right chains in $name" "$right" 35 && equal "likely ones" "$(grep -c likely $name.tsv)" 0 ;;
        # Only switch records, which name the neighbour, are evidence then.
        *) [ "$right" -ge 33 ] && equal "seen ones" "$(grep -v serve_neighbour $name.tsv | grep -c seen)" 0 ;;
        esac || return
    done
}

prepare_chains_in_cpp() { build_workload waits "$1"; }
record_chains_in_cpp() { take_four_recordings waits; }
check_chains_in_cpp() { has_the_planted_chains; }

prepare_chains_in_rust() { build_workload rust-waits "$1"; }
record_chains_in_rust() { take_four_recordings rust-waits; }
check_chains_in_rust() { has_the_planted_chains; }
