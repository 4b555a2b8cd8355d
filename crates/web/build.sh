#!/usr/bin/env bash
# crates/web/build.sh PAGE.html builds the page that verifies runs in a browser.
# It needs Rust with the target wasm32-unknown-unknown, and clang and llvm-ar for SQLite and zstd.
set -euo pipefail
page=$(realpath -m "${1:?give the name of the page to write, such as verify.html}")
cd "$(dirname "$0")/../.."
target=${CARGO_TARGET_DIR:-target}

# Paths of this machine would otherwise be in the page, in the messages of panics.
flags=(-Ctarget-feature=+simd128 "--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo")
CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") \
  cargo build --locked --release --package sealrun-web --lib --target wasm32-unknown-unknown
cargo run --locked --package sealrun-web --bin make-page -- "$target/wasm32-unknown-unknown/release/sealrun_web.wasm" "$page"
