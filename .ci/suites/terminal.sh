# shellcheck shell=bash
suite_terminal() {
  debian tmux tmux
  ignored terminal offline
}
