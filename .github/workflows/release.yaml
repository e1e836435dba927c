# Builds the release of a tag for each architecture, and keeps it with the run. It publishes nothing.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      # Set the repository's variable IMAGE to the name under which you push it.
      IMAGE: ${{ vars.IMAGE || 'localhost/capve' }}:${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v5
      - uses: azure/setup-kubectl@v4
      - name: Install Rust
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal
          rustup default "$version"
      - name: Check that the tag is the version
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Build
        run: cargo xtask release --image "$IMAGE"
      - uses: actions/upload-artifact@v4
        with:
          name: capve-${{ github.ref_name }}-${{ matrix.arch }}
          path: target/dist
          if-no-files-found: error
