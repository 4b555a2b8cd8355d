# Builds the page that verifies runs in a browser, and attaches it to the release of a tag. .ci/browser has its tests.
name: page
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: write

jobs:
  page:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.96 --profile minimal --target wasm32-unknown-unknown && rustup override set 1.96
      - run: sudo apt-get update && sudo apt-get install -y clang llvm
      - run: crates/web/build.sh verify.html && sha256sum verify.html > verify.html.sha256
      - uses: actions/upload-artifact@v4
        with:
          name: page
          path: verify.html*
      - if: github.ref_type == 'tag'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --verify-tag --notes "See CHANGELOG.md."
          gh release upload "$GITHUB_REF_NAME" verify.html verify.html.sha256
