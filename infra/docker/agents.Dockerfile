# A workspace image with the agents in it. Build on it to add your project's toolchain.
#   docker build --file infra/docker/agents.Dockerfile --tag REGISTRY/agents:VERSION infra/docker
FROM node:26-bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git procps ripgrep \
    && rm -rf /var/lib/apt/lists/*
RUN npm install --global opencode-ai@1.19.5 && npm cache clean --force
USER 1000:1000
