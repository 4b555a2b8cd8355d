# Runs the tests that need only Rust. .ci/run adds those that need servers, sandboxes and browsers.
name: test
on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      # The compiler that the project is tested with. A newer one has new lints, and may have other Unicode tables.
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup override set 1.95
      - run: cargo test --locked
      - run: cargo fmt --all --check
      - run: cargo clippy --locked --all-targets -- -D warnings
