# shellcheck shell=bash

# SPRAG_SCREENSHOTS names a folder to keep a picture of every page in.
suite_browser() {
  debian chromium chromium
  opencode
  from_npm browser playwright-core@1.66.1 axe-core@4.14.1 @biomejs/biome@2.6.12
  "$CACHE/browser/node_modules/.bin/biome" lint --error-on-warnings --skip=style/noDescendingSpecificity \
    functions/console/assets tests/browser
  NODE_PATH=$CACHE/browser/node_modules ignored browser offline
}
