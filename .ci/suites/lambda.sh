# shellcheck shell=bash
# The template, the GitHub workflows, and the function binaries under `cargo lambda watch`.

lint_workflows() {
  if ! command -v actionlint >/dev/null; then
    once actionlint micromamba create --quiet --yes --prefix "$CACHE/actionlint" --channel conda-forge actionlint
    PATH=$PATH:$CACHE/actionlint/bin
  fi
  actionlint
}

suite_lambda() {
  python_tools
  local scripts=(infra/lint.py tests/bench/cold_start.py tests/e2e/lambda/no_waiting.py)
  ruff check --no-cache "${scripts[@]}"
  ruff format --no-cache --check --line-length 100 "${scripts[@]}"
  mypy --strict --disable-error-code import-untyped --cache-dir "$CACHE/mypy" "${scripts[@]}"
  offline "$CACHE/python/bin/python" infra/lint.py
  lint_workflows
  # With the tests, so that no dependency is built again with other features.
  cargo build --quiet --bins --test e2e
  ignored lambda offline
}
