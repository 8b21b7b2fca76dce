# Skerry and Postgres on one Docker host. From the root of the repository:
#
#   docker build -f deploy/Dockerfile -t skerry:0.1.0 .
#   mkdir -p ~/.skerry/compose && chmod 700 ~/.skerry/compose
#   (cd ~/.skerry/compose && umask 022 && for name in token key postgres-password; do
#      test -e $name || openssl rand -hex 32 > $name; done)
#   docker compose -f deploy/compose.yaml up --wait --scale planner=2
#
# Clients call 127.0.0.1:7400, without TLS, with that token. Back up the key apart from the database.
#
# Compose mounts each secret with the owner and mode that it has on the host, and Skerry runs as uid 65532. So the files
# are readable by all, and it is their directory that keeps other users out.
#
# SKERRY_SECRETS, SKERRY_IMAGE, SKERRY_PORT and SKERRY_LOG replace the defaults below.
name: skerry

x-skerry: &skerry
  image: ${SKERRY_IMAGE:-skerry:0.1.0}
  pull_policy: never
  environment:
    SKERRY_DATABASE_URL: postgres://skerry@postgres/skerry
    SKERRY_LOG: ${SKERRY_LOG:-warn,skerry=info}
  secrets: [postgres-password, token]
  depends_on:
    postgres: {condition: service_healthy}
  healthcheck:
    test: [CMD, skerry, probe]
    interval: 5s
    timeout: 3s
    start_period: 1m
  restart: unless-stopped
  stop_grace_period: 25s # Calls in flight get up to 20 s.
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  cluster-watcher:
    <<: *skerry
    command: >-
      serve cluster-watcher --key-file=/run/secrets/key
      --database-password-file=/run/secrets/postgres-password --token-file=/run/secrets/token
      --allow-plaintext --listen=0.0.0.0:7400 --internal-listen=0.0.0.0:7401 --advertise=:7401 --metrics-listen=0.0.0.0:7402
    secrets: [postgres-password, token, key]

  planner:
    <<: *skerry
    command: >-
      serve planner --key-file=/run/secrets/key
      --database-password-file=/run/secrets/postgres-password --token-file=/run/secrets/token
      --allow-plaintext --listen=0.0.0.0:7400 --internal-listen=0.0.0.0:7401 --advertise=:7401 --metrics-listen=0.0.0.0:7402
    secrets: [postgres-password, token, key]

  reconciler:
    <<: *skerry
    command: >-
      serve reconciler
      --database-password-file=/run/secrets/postgres-password --token-file=/run/secrets/token
      --allow-plaintext --listen=0.0.0.0:7400 --internal-listen=0.0.0.0:7401 --advertise=:7401 --metrics-listen=0.0.0.0:7402

  # Any replica answers any call, so one publishes the API. That makes this the one service that cannot be scaled.
  status-aggregator:
    <<: *skerry
    command: >-
      serve status-aggregator
      --database-password-file=/run/secrets/postgres-password --token-file=/run/secrets/token
      --allow-plaintext --listen=0.0.0.0:7400 --internal-listen=0.0.0.0:7401 --advertise=:7401 --metrics-listen=0.0.0.0:7402
    ports: ["127.0.0.1:${SKERRY_PORT:-7400}:7400"]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: skerry
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres-password
    secrets: [postgres-password]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP: the server that first sets up the database listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=skerry]
      interval: 5s
      start_period: 1m
    restart: unless-stopped

volumes:
  postgres:

secrets:
  key:
    file: ${SKERRY_SECRETS:-~/.skerry/compose}/key
  postgres-password:
    file: ${SKERRY_SECRETS:-~/.skerry/compose}/postgres-password
  token:
    file: ${SKERRY_SECRETS:-~/.skerry/compose}/token
