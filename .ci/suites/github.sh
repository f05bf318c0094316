# shellcheck shell=bash

# With this variable set, the fake GitHub holds every request and reply to GitHub's own description.
suite_github() {
  from_npm github @octokit/openapi@24.0.0
  export SPRAG_GITHUB_OPENAPI=$CACHE/github/node_modules/@octokit/openapi/generated/api.github.com.json
  cargo test --quiet --workspace --no-run
  offline cargo test --offline --workspace --test github -- --include-ignored "$FILTER"
  offline cargo test --offline --workspace --test e2e -- --include-ignored "github::$FILTER"
  unset SPRAG_GITHUB_OPENAPI
}
