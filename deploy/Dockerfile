# From the root of the repository: docker build -f deploy/Dockerfile -t skerry:0.1.0 .
FROM rust:1.95-trixie AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY .cargo .cargo
COPY .sqlx .sqlx
COPY crates crates
COPY dashboard/dist dashboard/dist
COPY deploy/member.yaml deploy/member.yaml
COPY examples examples
COPY migrations migrations
COPY proto proto
COPY services services
COPY tests tests
RUN cargo build --release --locked --package skerry

FROM debian:trixie-slim
# For members and OIDC issuers whose certificate authority is a public one.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/target/release/skerry /usr/local/bin/skerry
# A number, so that Kubernetes can check runAsNonRoot.
USER 65532:65532
# The public API, the API between replicas, and metrics and probes.
EXPOSE 7400 7401 7402
ENTRYPOINT ["skerry"]
