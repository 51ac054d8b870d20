# shellcheck shell=bash disable=SC2154 # run-guest and tools.sh set the paths
# Drives QEMU. A boot is slow, so the booted machine is saved once and every job resumes a copy.

# start_qemu QEMU_OPTION...: starts it in the background, with the console on stdout and QMP on
# the descriptors to_monitor and from_monitor.
start_qemu() {
    rm -f "$work"/{ram,monitor.in,monitor.out}
    truncate -s 1G "$work/ram"
    mkfifo "$work"/monitor.{in,out}
    # QEMU runs REP one round at a time, and without ERMS the guest moves 8 bytes a round, not 1.
    LD_LIBRARY_PATH=$tool_libraries QEMU_MODULE_DIR=$tools/usr/lib/x86_64-linux-gnu/qemu \
        timeout --foreground "${TIMEOUT:-600}" "$tools/usr/bin/qemu-system-x86_64" \
        -L "$tools/usr/share/qemu" -L "$tools/usr/share/seabios" \
        -accel tcg -icount shift=0 -cpu Skylake-Client,check=off,erms=off -smp "${CPUS:-2}" -m 1G \
        -nodefaults -nic none -display none -no-reboot -qmp "pipe:$work/monitor" \
        -object "memory-backend-file,id=ram,size=1G,mem-path=$work/ram,share=on" \
        -machine memory-backend=ram -serial stdio \
        -plugin "$built/plugin.so,ram=$work/ram${INSN_LOG:+,log=$INSN_LOG}" \
        -kernel "$kernel/boot/vmlinuz-$release" "$@" </dev/null &
    qemu=$!
    exec {to_monitor}<>"$work/monitor.in" {from_monitor}<>"$work/monitor.out"
    monitor qmp_capabilities
}

require_qemu() {
    kill -0 "$qemu" 2>/dev/null && return
    echo "run-guest: QEMU ended early, or ran for more than ${TIMEOUT:-600} seconds" >&2
    return 1
}

wait_for_qemu() {
    wait "$qemu" || true # the caller looks for what it should have left
    qemu=
    exec {to_monitor}>&- {from_monitor}>&-
}

# monitor COMMAND [JSON_ARGUMENTS]: runs a QMP command, and leaves its answer in $answer.
monitor() {
    echo "{\"execute\": \"$1\", \"arguments\": {${2:-}}}" >&"$to_monitor"
    answer=
    until [[ $answer == '{"return"'* || $answer == '{"error"'* ]]; do
        read -r -t 1 -u "$from_monitor" answer || require_qemu
    done
    [[ $answer == '{"return"'* ]] && return
    echo "run-guest: QEMU refused $1: $answer" >&2
    return 1
}

wait_for_migration() {
    monitor query-migrate
    until [[ $answer == *'"status": "completed"'* ]]; do
        if [[ $answer == *'"status": "failed"'* ]]; then
            echo "run-guest: QEMU could not save or resume the machine: $answer" >&2
            return 1
        fi
        sleep 0.05
        monitor query-migrate
    done
}

# boot_and_save INITRD KERNEL_ARGUMENTS SAVED_FILE
boot_and_save() {
    start_qemu -initrd "$1" -append "$2" >"$work/console"
    until grep -q 'Waiting for a job' "$work/console"; do
        require_qemu || { cat "$work/console" >&2 && return 1; }
        sleep 0.2
    done
    monitor stop
    monitor migrate-set-parameters '"max-bandwidth": 10000000000'
    monitor migrate "\"uri\": \"file:$3.partial\""
    wait_for_migration
    monitor quit
    wait_for_qemu
    mv "$3.partial" "$3"
}

# has_started DISK: waits until the guest has put its mark there, or QEMU has ended.
has_started() {
    local deadline=$((SECONDS + 120))
    until cmp -s -n 11 "$1" <(echo "job started") || ! kill -0 "$qemu" 2>/dev/null; do
        [ $SECONDS -lt $deadline ] || return 1
        sleep 0.2
    done
}

# resume_with_disk SAVED_FILE DISK: returns when the guest has powered off. On a busy host, a
# resumed guest now and then never gets to its job, so it has three tries.
resume_with_disk() {
    for _ in 1 2 3; do
        start_qemu -incoming "file:$1" -drive "file=$2,if=none,id=job,format=raw,cache=unsafe"
        wait_for_migration
        monitor cont
        # QEMU cannot save a machine that has an NVMe disk, and the kernel has no other driver built in.
        monitor device_add '"driver": "nvme", "drive": "job", "serial": "job"'
        if has_started "$2"; then
            wait_for_qemu
            return
        fi
        echo "run-guest: the guest did not begin its job" >&2
        kill "$qemu"
        wait_for_qemu
    done
}
