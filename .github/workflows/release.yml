name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  cli:
    strategy:
      matrix:
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Require the tag to be the version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: infra/release.sh cli
      - uses: actions/upload-artifact@v4
        with:
          name: cli-${{ matrix.runner }}
          path: target/dist/

  functions:
    strategy:
      matrix:
        architecture: [arm64, x86_64]
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target aarch64-unknown-linux-gnu
      - run: |
          python3 -m venv "$RUNNER_TEMP/python"
          "$RUNNER_TEMP/python/bin/pip" install --constraint .ci/requirements.txt cargo-lambda
          echo "$RUNNER_TEMP/python/bin" >>"$GITHUB_PATH"
      - run: infra/release.sh functions ${{ matrix.architecture }}
      - uses: actions/upload-artifact@v4
        with:
          name: functions-${{ matrix.architecture }}
          path: target/dist/

  publish:
    needs: [cli, functions]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
