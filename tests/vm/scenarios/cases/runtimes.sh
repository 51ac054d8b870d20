# shellcheck shell=sh disable=SC2154 # `run` sets `here` and `cache`
# Go, Node and Python, on the programs of ../runtimes. Each says at its top what is true of it.

slow current_go jvm node_handle node_perf_map python

# from_conda PACKAGE: prints the folder that it is installed in.
from_conda() {
    command -v micromamba >/dev/null || fail "this scenario needs micromamba, to install $1"
    [ -d "$cache/conda/$1/bin" ] || micromamba create --quiet --yes --prefix "$cache/conda/$1" --channel conda-forge "$1" >&2
    echo "$cache/conda/$1"
}

# explained RECORDING FUNCTION FILTER [FLAG...]: what the filter picks of the explanation.
explained() { ptrace-rs explain "$1" "$2" --json --strict "${4:---top=3}" | jq --raw-output "$3" | xargs; }

# callers RECORDING FUNCTION: each managed stack that calls it, in bare names, with its calls.
callers() {
    ptrace-rs report "$1" --frames managed --format folded --weight calls --strict |
        sed -E 's/(JS:|py::)([^ :;]*)[^;]*(;| ([0-9]+)$)/\2;\4/g' | grep -E "(^|;)$2;[0-9]+$" |
        sed -E "s/.*;($3;)/\\1/; s/;([0-9]+)$/ \\1/" | sort | xargs
}

# build_go COMPILER FOLDER
build_go() {
    install_packages jq
    for program in workers bank; do
        CGO_ENABLED=0 GOCACHE=$cache/go "$1" build -o "$2-$program" "$here/runtimes/$program.go"
    done
}
take_go_recordings() {
    ptrace-rs record --full -o workers -- "$1-workers"
    ptrace-rs record --full -o bank -- "$1-bank"
}
has_the_goroutines() {
    equal "jobs" "$(explained workers main.handle '.calls, .cut_calls')" "200 0"
    equal "the job that sorts" "$(explained workers main.handle '[.slowest[].callees[].function | select(test("^sort|^slices"))] | length > 0')" true
    equal "the stack that grows" "$(explained workers main.deep '.calls, .cut_calls')" "1 0"
    equal "the panic" "$(explained workers main.risky '.calls, .cut_calls')" "200 0"
    equal "settlements" "$(explained bank bank.settle '.calls, .cut_calls, .parked_calls >= 118')" "120 0 true"
    equal "the sleep" "$(explained bank main.backOff '.calls, (.slowest[0] | .duration_ns > 30e6, .cause.kind)')" "1 true parked"
    equal "the loop that a signal stops" "$(explained bank main.audit '.calls, .cut_calls')" "1 0"
    equal "the fault" "$(explained bank main.validate '.calls, .cut_calls')" "120 0"
}

prepare_go() { install_packages golang-go && build_go go "$1/go"; }
record_go() { take_go_recordings go; }
check_go() { has_the_goroutines; }

prepare_current_go() { build_go "$(from_conda go-nocgo)/bin/go" "$1/current"; }
record_current_go() { take_go_recordings current; }
check_current_go() { has_the_goroutines; }

copy_node() {
    install_packages nodejs jq
    cp "$(command -v node)" "$here"/runtimes/*.js "$1"
}
has_the_orders() {
    equal "orders" "$(explained perf.data order '.calls, .cut_calls')" "600 0"
    equal "after a throw" "$(callers perf.data apologise serve)" "serve;order;reserve;apologise 6"
    equal "after each change of tier" "$(callers perf.data receipt serve)" \
        "serve;order;receipt 600 serve;order;stocktake;receipt 1"
}

# Inlined functions have no frames, so the counts would depend on what the compiler chose.
prepare_node() { copy_node "$1"; }
record_node() {
    ptrace-rs record --full -- node --perf-prof --interpreted-frames-native-stack --no-turbo-inlining /job/shop.js
    rm jit-*.dump
}
check_node() { has_the_orders; }

# Debian's Node is stripped, and so is this one.
prepare_node_perf_map() {
    copy_node "$1"
    strip "$1/node" -o "$1/stripped-node"
}
record_node_perf_map() {
    ptrace-rs record --full -- stripped-node --perf-basic-prof --interpreted-frames-native-stack --no-turbo-inlining /job/shop.js
}
check_node_perf_map() { has_the_orders; }

prepare_node_handle() { copy_node "$1"; }
record_node_handle() {
    ptrace-rs record --full -- node --perf-prof --interpreted-frames-native-stack /job/app.js
    rm jit-*.dump
}
check_node_handle() {
    equal "the slow path" "$(callers perf.data slowPath main)" "main;handle;slowPath 1"
    equal "the slowest" "$(explained perf.data handle '.cut_calls, (.slowest[0].cause.stack | any(test("slowPath")))')" "0 true"
}

prepare_python() {
    install_packages jq
    set -- "$1" "$(from_conda python=3.12)"
    mkdir -p "$1/python-home/lib/python3.12"
    cp -r "$2/lib/python3.12/encodings" "$1/python-home/lib/python3.12"
    cp "$2/bin/python3.12" "$here"/runtimes/*.py "$1"
}
record_python() {
    export PYTHONHOME=/job/python-home
    ptrace-rs record --full -o app -- python3.12 -S -X perf /job/app.py
    with_status 143 ptrace-rs record --full -o mailer -- python3.12 -X perf /job/mailer.py
}
check_python() {
    equal "requests" "$(explained app handle '.calls, .cut_calls, .slowest[0].number')" "200 0 121"
    equal "the slow path" "$(callers app slow_path main)" "main;main.<locals>.<genexpr>;handle;slow_path 1"
    equal "letters" "$(explained mailer Mailer.send '.calls, .slowest[0].cause.kind')" "80 blocked"
    equal "after an exception" "$(callers mailer Mailer.bounce drain | grep -oE '[0-9]+' | sort -n | xargs)" "3 5"
}

prepare_jvm() {
    install_packages default-jdk-headless jq
    jlink --add-modules java.base --strip-debug --output "$1/jvm"
    javac -Xlint:all -Werror -d "$1/jvm" "$here/runtimes/App.java"
}
record_jvm() {
    LD_LIBRARY_PATH=/job/jvm/lib ptrace-rs record -- /job/jvm/bin/java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit \
        -Xbatch -XX:-Inline -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -cp /job/jvm App
}
check_jvm() {
    ptrace-rs explain App.handle --json >handle.json
    equal "the slowest" "$(jq '[.slowest[0].cause.stack[] | test("slowPath")] | any' handle.json)" true
}
