# shellcheck shell=bash
suite_lambda() {
  python_tools
  cargo build --quiet --workspace --bins
  ignored lambda offline
}
