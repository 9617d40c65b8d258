name: CI

on:
  push: {branches: [main]}
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    # .ci/run installs Debian 12's servers.
    container: {image: "rust:1.95-bookworm", options: --init}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: rustup component add clippy rustfmt
      - run: .ci/run

  images:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: make images
