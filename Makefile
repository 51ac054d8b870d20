# Each target first installs the Debian packages that it lacks, and names them.
TARGET := $(or $(CARGO_TARGET_DIR),target)
INSTALL := scripts/install-packages

BUILD_PACKAGES := build-essential cmake libclang-dev xz-utils
TEST_PACKAGES := binutils zstd curl linux-perf chromium golang-go

.PHONY: build demo test test-vm bench lint set-up

build: set-up
	cargo build --release --locked

demo: build
	mkdir -p $(TARGET)/samples
	tar xf samples/demo.tar.xz -C $(TARGET)/samples --no-same-owner
	$(TARGET)/release/ptrace-rs decode $(TARGET)/samples/demo/perf.data -o trace.fxt
	@echo 'At https://ui.perfetto.dev, choose "Open trace file" and pick trace.fxt. W and S zoom, A and D pan.'

test: set-up
	$(INSTALL) $(TEST_PACKAGES)
	cargo test --locked

test-vm: set-up
	tests/vm/check-pmu
	tests/vm/scenarios/run

lint: set-up
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	scripts/lint

set-up:
	@command -v cargo >/dev/null || { echo 'Rust 1.93 or later is needed: see https://rustup.rs' >&2; exit 1; }
	@$(INSTALL) $(BUILD_PACKAGES)
