# shellcheck shell=bash
opencode() {
  from_npm agents opencode-ai@1.19.5
  local arch
  arch=$(node -p process.arch)
  export PATH=$CACHE/agents/node_modules/opencode-linux-$arch/bin:$PATH
}

suite_agents() {
  opencode
  ignored agents offline
}
