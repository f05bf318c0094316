# A workspace image with the agents in it. Build on it to add your project's toolchain.
#   docker build --file infra/docker/agents.Dockerfile --tag REGISTRY/agents:VERSION infra/docker
FROM node:26-bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git procps ripgrep \
    && rm -rf /var/lib/apt/lists/*
RUN npm install --global opencode-ai@1.19.5 @google/gemini-cli@0.72.0 \
        @agentclientprotocol/codex-acp@2.14.1 @openai/codex@0.177.4 \
    && npm cache clean --force
# Claude Code is proprietary. For an image that you publish, pass --build-arg CLAUDE=no.
ARG CLAUDE=yes
RUN if [ "$CLAUDE" = yes ]; then \
        npm install --global @agentclientprotocol/claude-agent-acp@0.117.1 \
            @anthropic-ai/claude-code@2.1.358 \
        && npm cache clean --force; \
    fi
USER 1000:1000
