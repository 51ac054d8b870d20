# Each target first installs the Debian packages that it lacks, and names them.
SHELL := bash
TARGET := $(or $(CARGO_TARGET_DIR),target)
INSTALL := scripts/install-packages

BUILD_PACKAGES := build-essential cmake libclang-dev xz-utils
TEST_PACKAGES := binutils zstd zip unzip time curl linux-perf chromium golang-go lcov

# libipt-sys watches a header that its own first build writes. Unless that build is over beforehand,
# the next cargo command compiles it, and so all of ptrace-rs, a second time.
BUILD_LIBIPT := cargo build --locked -p libipt-sys

# The tests run the release build, so optimising the crate twice more for them would only cost time.
TEST := cargo test --locked --config profile.dev.package.ptrace-rs.opt-level=0
PROGRAM := $(abspath $(TARGET)/release/ptrace-rs)

.PHONY: build demo build-tests test test-vm bench instructions dist test-dist vendor lint set-up set-up-vm

build: set-up
	$(BUILD_LIBIPT) --release
	cargo build --release --locked

$(TARGET)/samples/%: samples/%.tar.xz
	mkdir -p $(@D)
	tar xmf $< -C $(@D) --no-same-owner

demo: build $(TARGET)/samples/demo
	$(TARGET)/release/ptrace-rs decode $(TARGET)/samples/demo/perf.data -o trace.fxt
	@echo 'At https://ui.perfetto.dev, choose "Open trace file" and pick trace.fxt. W and S zoom, A and D pan.'

build-tests: set-up
	$(INSTALL) $(TEST_PACKAGES)
	scripts/fetch-perfetto-ui $(TARGET)/tmp/perfetto-ui
	$(BUILD_LIBIPT)
	$(TEST) --no-run

test: build build-tests
	PTRACE_RS=$(PROGRAM) DEBUGINFOD_URLS= $(TEST) --no-fail-fast
	cargo test --locked --manifest-path markers/Cargo.toml --target-dir $(TARGET)/markers

# Fetches the kernel, builds the emulated PT unit and boots the guest once.
set-up-vm: set-up
	tests/vm/run-guest <(echo true) $(TARGET)/vm

# ALL=1 adds the other CPU profiles, Linux 6.12 and the slow scenarios.
test-vm: build
	PTRACE_RS=$(PROGRAM) tests/vm/run-tests $(if $(ALL),--all)

# RECORDINGS names more folders that have a perf.data. `samples/remake orders` adds that one.
bench: instructions
	set -o pipefail; cargo bench --locked --quiet --bench compare -- \
		$(abspath $(TARGET)/samples/calls $(TARGET)/samples/demo $(wildcard $(TARGET)/samples/orders) $(RECORDINGS)) \
		| tee $(TARGET)/bench.md

instructions: build $(addprefix $(TARGET)/samples/,calls demo exceptions fibers)
	$(INSTALL) valgrind jq
	benches/count-instructions $(TARGET)/release/ptrace-rs $(TARGET)/samples

# Static, so that it runs whatever the host's glibc. The flag applies to the last link alone.
dist: set-up
	$(INSTALL) jq
	$(BUILD_LIBIPT) --release
	cargo rustc --release --locked --bin ptrace-rs -- -C target-feature=+crt-static
	rm -rf $(TARGET)/dist
	scripts/dist $(TARGET)/release/ptrace-rs $(TARGET)/dist

test-dist: dist
	mkdir $(TARGET)/dist/tarball
	tar xf $(TARGET)/dist/*.tar.gz -C $(TARGET)/dist/tarball --strip-components 1
	dpkg-deb --extract $(TARGET)/dist/*.deb $(TARGET)/dist/deb
	tests/installed $(TARGET)/dist/tarball
	tests/installed $(TARGET)/dist/deb/usr

vendor:
	cargo vendor --locked --respect-source-config vendor/crates >/dev/null
	scripts/list-licences >vendor/licences.tsv

lint: set-up
	cargo fmt --check
	$(BUILD_LIBIPT)
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --no-default-features -- -D warnings
	scripts/lint

set-up:
	@command -v cargo >/dev/null || { echo 'Rust 1.93 or later is needed: see https://rustup.rs' >&2; exit 1; }
	@$(INSTALL) $(BUILD_PACKAGES)
