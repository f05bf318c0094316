# shellcheck shell=bash
opencode() {
  from_npm agents opencode-ai@1.19.5
  local arch
  arch=$(node -p process.arch)
  export PATH=$CACHE/agents/node_modules/opencode-linux-$arch/bin:$PATH
}

# Codex's and Claude Code's adapters need a newer Node than Debian has.
node_agents() {
  once node micromamba create --yes --quiet --prefix "$CACHE/node" \
    --override-channels --channel conda-forge nodejs=26.10.0
  export PATH=$CACHE/node/bin:$PATH
  from_npm node-agents @agentclientprotocol/claude-agent-acp@0.117.1 \
    @anthropic-ai/claude-code@2.1.358 @agentclientprotocol/codex-acp@2.14.1 \
    @openai/codex@0.177.4 @google/gemini-cli@0.72.0
  local modules=$CACHE/node-agents/node_modules arch
  arch=$(node -p process.arch)
  export PATH=$modules/@anthropic-ai/claude-code-linux-$arch:$modules/.bin:$PATH
}

suite_agents() {
  opencode
  node_agents
  # The slow test runs only when it is asked for by name.
  local skip=(--skip four::slow)
  [[ $FILTER == four::slow* ]] && skip=()
  ignored agents offline_skipping
}

offline_skipping() {
  offline "$@" "${skip[@]}"
}
