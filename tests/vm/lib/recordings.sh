# shellcheck shell=bash
# Makes recordings with known truth, for samples/remake and record-kernel.
#
# A workload's folder holds command.txt, marks.tsv and counts.tsv.

vm=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=packages.sh
. "$vm/lib/packages.sh"
# shellcheck source=tools.sh
. "$vm/lib/tools.sh"

# choose_workloads WORKLOADS [NAME...]: sets the array `names` to those given, or else to all.
choose_workloads() {
    local name
    names=("${@:2}")
    [ $# -gt 1 ] || mapfile -t names < <(find "$1" -name command.txt -printf '%P\n' | cut -d/ -f1 | sort)
    for name in "${names[@]}"; do
        if [ ! -f "$1/$name/command.txt" ]; then
            echo "There is no workload named $name in $1" >&2
            return 2
        fi
    done
}

# list_functions WORKLOAD: every function that its truth names.
list_functions() {
    { cut -f1 "$1/counts.tsv" && cut -f3 "$1/marks.tsv" | tr ';' '\n'; } | LC_ALL=C sort -u
}

# require_symbols WORKLOAD PROGRAMS: fails if the truth names a function that no program has.
require_symbols() {
    local unknown
    unknown=$(list_functions "$1" |
        grep -vxFf <(find "$2" -type f -executable -exec nm -j --quiet {} + 2>/dev/null)) || return 0
    echo "$1: the truth names functions that were not built: ${unknown//$'\n'/ }" >&2
    return 1
}

# record_workloads WORKLOADS PROGRAMS OUTDIR NAME...: records each WORKLOADS/NAME, whose programs
# are in PROGRAMS/NAME, in one run of the guest, and leaves it with its truth in OUTDIR/NAME.
record_workloads() {
    local workloads=$1 programs=$2 outdir=$3 name files=()
    shift 3
    for name in "$@"; do
        cp "$workloads/$name/command.txt" "$programs/$name"
        files+=("$programs/$name")
    done
    printf 'record-sample %s\n' "$@" >"$programs/job.sh"
    CPUS=2 TIMEOUT=${TIMEOUT:-1800} "$vm/run-guest" "$programs/job.sh" "$outdir" \
        "$vm/guest/record-sample" "${files[@]}"
    for name in "$@"; do
        cp "$workloads/$name"/{command.txt,marks.tsv,counts.tsv} "$outdir/$name"
        list_functions "$workloads/$name" >"$outdir/$name/functions.txt"
    done
}

# require_clean_decode RECORDING [UNTIL]: fails if stock perf meets an error in its trace, before
# the time UNTIL if that is given.
require_clean_decode() {
    local errors
    errors=$(stock_perf script -f -i "$1/perf.data" --symfs "$1/perf.data/symfs" --itrace=e |
        awk -v until="${2:-}" '/trace error/ && (until == "" || $7 < until + 0)') || return
    [ -n "$errors" ] || return 0
    echo "$1: perf cannot decode all of it:" >&2
    head <<<"$errors" >&2
    return 1
}
