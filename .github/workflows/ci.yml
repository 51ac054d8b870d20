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
    container:
      # The compiler that benches/baseline.tsv was counted with.
      image: rust:1.95-bookworm
      # The sampling tests call perf_event_open, which containers forbid by default.
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add clippy rustfmt
      - run: .ci/run
