# From the root of the repository: docker build -f deploy/Dockerfile -t skerry:0.1.0 .
#
# scripts/image builds the same image from a binary that you have, and pulls nothing: it supplies the stage `files`.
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
COPY LICENSE LICENSE
COPY scripts/image-files scripts/image-files
RUN cargo build --release --locked --package skerry && scripts/image-files target/release/skerry /files

FROM scratch AS files
COPY --from=build /files /

FROM scratch
COPY --from=files / /
LABEL org.opencontainers.image.title=skerry org.opencontainers.image.licenses=Apache-2.0
ENV PATH=/usr/local/bin
# A number, so that Kubernetes can check runAsNonRoot.
USER 65532:65532
# The public API, the API between replicas, and metrics and probes.
EXPOSE 7400 7401 7402
ENTRYPOINT ["skerry"]
