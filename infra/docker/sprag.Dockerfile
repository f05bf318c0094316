# sprag's own image, for the custodian. From the repository's root:
#   docker build --file infra/docker/sprag.Dockerfile --tag REGISTRY/sprag:VERSION .
#
# The binary also runs in each workspace's image, so the glibc here is the oldest that those can have.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package sprag

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/target/release/sprag /usr/local/bin/sprag
USER 1001:1000
ENTRYPOINT ["sprag"]
