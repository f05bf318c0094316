# What of .ci/run needs no outside test data, real agent, terminal or browser.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      SPRAG_CI_CACHE: /opt/sprag-ci
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - run: go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12 && echo "$HOME/go/bin" >>"$GITHUB_PATH"
      - name: Run the suites
        # As root, which they need to make network namespaces.
        run: |
          suite() { sudo env "PATH=$PATH" "HOME=$HOME" "SPRAG_CI_CACHE=$SPRAG_CI_CACHE" .ci/run "$@"; }
          suite lint
          suite test
          suite faults
          suite lambda events
          suite lambda keys
          suite lambda console
          suite lambda slow
          suite lambda a_timer
          suite lambda schemathesis
