name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    # The virtual machine needs Debian 12, and the instruction baseline is for this compiler.
    container:
      image: rust:1.95-bookworm
      # Docker's default profile forbids perf_event_open, which the recorder's tests use.
      options: --cap-add PERFMON --cap-add SYS_PTRACE --cap-add IPC_LOCK --security-opt seccomp=unconfined
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add rustfmt clippy
      - run: .ci/run
