# shellcheck shell=bash
# Unpacks QEMU, perf, busybox, a kernel and its PT driver from Debian's packages into a cache,
# installing nothing.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/ptrace-rs-tools
tools=$cache/tools
tool_libraries=$tools/usr/lib/x86_64-linux-gnu:$tools/lib/x86_64-linux-gnu

# Runs an apt tool with private lists and an empty package database.
private_apt() {
    "$1" -o Dir::Etc::sourcelist="$cache/apt/sources.list" -o Dir::Etc::sourceparts=- \
        -o Dir::State::lists="$cache/apt/lists" -o Dir::State::status="$cache/apt/status" \
        -o Dir::Cache="$cache/apt" -o APT::Sandbox::User=root -o Debug::NoLocking=true "${@:2}"
}

# Uses this machine's own mirrors, plus backports for QEMU 10.
update_lists() {
    mkdir -p "$cache"/apt/{lists,archives}/partial
    touch "$cache/apt/status"
    # shellcheck disable=SC2016 # apt expands these itself
    apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' |
        awk '$2 ~ /^bookworm(-updates|-security)?$/ { print "deb", $1, $2, "main" }
             $2 == "bookworm" { print "deb", $1, "bookworm-backports main" }' |
        sort -u >"$cache/apt/sources.list"
    if [ ! -s "$cache/apt/sources.list" ]; then
        echo "The virtual machine needs Debian 12, and apt lists no bookworm source here." >&2
        return 1
    fi
    private_apt apt-get -qq update
}

# unpack_downloads DESTINATION
unpack_downloads() {
    local deb
    for deb in "$cache"/apt/archives/*.deb; do
        # The C library must match the dynamic loader, so this machine's is used.
        [[ $deb == */libc6_* ]] || dpkg -x "$deb" "$1"
        rm "$deb"
    done
}

kernel_dependencies() {
    private_apt apt-cache depends "$1" | awk '$1 == "Depends:" && /linux-/ { print $2 }'
}

fetch_tools() {
    local download=(apt-get -qq install --download-only --no-install-recommends)
    [ ! -e "$tools/complete" ] || return 0
    echo "Unpacking Debian's QEMU, perf and busybox into $tools" >&2
    update_lists
    private_apt "${download[@]}" linux-perf busybox-static
    unpack_downloads "$tools"
    private_apt "${download[@]}" qemu-system-{x86,common,data}/bookworm-backports seabios/bookworm-backports
    unpack_downloads "$tools"
    touch "$tools/complete"
}

# fetch_kernel FLAVOUR DESTINATION: leaves the kernel's version in DESTINATION/release.
fetch_kernel() {
    local image headers support
    [ ! -e "$2/release" ] || return 0
    echo "Unpacking Debian's linux-image-$1 and its headers into $2" >&2
    update_lists
    image=$(kernel_dependencies "linux-image-$1")
    headers=${image/image/headers}
    mapfile -t support < <(kernel_dependencies "$headers" | grep -E 'common|kbuild')
    (cd "$cache/apt/archives" && private_apt apt-get -qq download "$image" "$headers" "${support[@]}")
    unpack_downloads "$2"
    sed -i "s| /usr/src/| $2/usr/src/|" "$2/usr/src/$headers/Makefile"
    echo "${image#linux-image-}" >"$2/release"
}

# fetch_driver RELEASE DESTINATION: unpacks the source of the PT driver that this kernel was built
# with, and the private headers that it includes.
fetch_driver() {
    local package version
    [ ! -e "$2" ] || return 0
    package=linux-source-$(cut -d. -f1,2 <<<"$1")
    echo "Unpacking the PT driver from Debian's $package into $2" >&2
    if ! version=$(private_apt apt-cache show "linux-image-$1" | awk '$1 == "Version:" { print $2 }') ||
        ! (cd "$cache/apt/archives" && private_apt apt-get -qq download "$package=$version"); then
        echo "The source of Linux $1 is not to be had. To move to a newer one, delete $cache" >&2
        return 1
    fi
    mkdir -p "$2.partial"
    # tar stops at the last of these, early in the archive, which breaks the pipe before it.
    tar xJ -C "$2.partial" --strip-components 1 --occurrence \
        "$package"/arch/x86/events/{intel/pt.c,intel/pt.h,perf_event.h,perf_event_flags.h} \
        < <(dpkg --fsys-tarfile "$cache/apt/archives/$package"_*.deb 2>/dev/null |
            tar xO "./usr/src/$package.tar.xz" 2>/dev/null)
    rm "$cache/apt/archives/$package"_*.deb
    mv "$2.partial" "$2"
}

# Runs on this machine the perf that the guest has.
stock_perf() { LD_LIBRARY_PATH=$tool_libraries "$tools/usr/bin/perf" "$@"; }
