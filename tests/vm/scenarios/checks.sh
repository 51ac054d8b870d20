# shellcheck shell=bash
# What the check_ half of a scenario can use. Each helper fails with a message.

fail() { echo "$*" >&2 && return 1; }

# A measurement for the scenario's line in the report.
figure() { echo "figure: $*"; }

# shellcheck disable=SC2154 # lib/tools.sh sets these
stock_perf() { LD_LIBRARY_PATH=$tool_libraries "$tools/usr/bin/perf" "$@"; }

# said PATTERN: the guest's output has a line that matches.
said() { grep -qE -- "$1" guest-log || fail "the guest did not say: $1"; }

never_said() { ! grep -E -- "$1" guest-log || fail "the guest said: $1"; }

# equal WHAT FOUND EXPECTED
equal() { [ "$2" = "$3" ] || fail "$1: found $2, expected $3"; }

statistic() { grep -oE "\"$1\": *[0-9]+" stats.json | head -n 1 | grep -oE '[0-9]+$'; }

# Moves on to another recording of the same scenario.
look_at() {
    mkdir -p "$1.view"
    cd "$1.view" || return
    ln -sfn "../$1" perf.data
}

# Decodes with no flags, into the files that the other helpers read.
decode() {
    ptrace-rs decode --stats stats.json
    ptrace-rs dump --instructions --fields symoff,sym | awk '$1 ~ /^\+?(0x)?0$/ { print $2 }' >entered
}

decodes() {
    decode
    equal "decode errors" "$(statistic errors)" 0
}

is_unfinished() { grep -q "was not finished" stats.json || fail "the recording looks finished"; }

# Compares how often each address ran, since the two tools interleave CPUs differently.
decodes_like_perf() {
    decodes
    # shellcheck disable=SC2016 # an awk program
    local histogram='{ count[$1]++ } END { for (address in count) print address, count[address] }'
    local kallsyms=()
    [ ! -e perf.data/kcore_dir ] || kallsyms=(--kallsyms perf.data/kcore_dir/kallsyms)
    ptrace-rs dump --instructions --fields ip | awk "$histogram" | sort >ours
    # Samples of other events are left out. An unfinished recording does not even name those.
    stock_perf script -f --symfs perf.data/symfs "${kallsyms[@]}" --itrace=i1ie -F event,ip |
        sed -nE -e '/trace error/p' -e 's/^ *instructions[:uk]*//p' |
        awk "$histogram" | sort >perfs
    [ -s ours ] || fail "nothing was decoded"
    diff ours perfs >difference || fail "perf differs: $(head -n 8 difference)"
    figure "$(statistic instructions) instructions, the same as perf's"
}

# How often a function's first instruction ran. The name is a regular expression.
calls() { grep -cxE "$1" entered || true; }

# called FUNCTION=COUNT...
called() {
    local pair
    for pair in "$@"; do
        equal "calls of ${pair%=*}" "$(calls "${pair%=*}")" "${pair#*=}" || return
    done
}

was_called() { [ "$(calls "$1")" -gt 0 ] || fail "$1 was not called"; }

# hits FUNCTION:ARG0:ARG1...: exactly these trigger hits are in the recording, as perf reads it.
hits() {
    local found
    found=$(stock_perf script -f --symfs perf.data/symfs --no-itrace -F break:ip,sym,uregs |
        sed -nE 's/^ *[0-9a-f]+ ([^ ]+) .*SI:(0x[0-9a-f]+) +DI:(0x[0-9a-f]+).*/\1 \3 \2/p' |
        while read -r name first second; do printf '%s:%d:%d ' "$name" "$first" "$second"; done)
    equal "trigger hits" "${found% }" "$*"
}
