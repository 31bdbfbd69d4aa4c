# `docker compose up -d` starts Kafka, Redis, a model trained on day 1, and two workers.
# `docker compose run --rm replay` sends day 2.
# The rows are synthetic unless DATA names a table with CCFD's columns. See docs/deploying.md.
name: fraudline

x-fraudline: &fraudline
  build: .
  init: true
  environment:
    FRAUDLINE_KAFKA: kafka:19092
    FRAUDLINE_REDIS: redis://redis:6379/0
    FRAUDLINE_HASH_KEY: ${FRAUDLINE_HASH_KEY:-} # only a model with history features needs it
    ROWS: ${DATA:+/input/}${DATA:-/work/synthetic.csv}

x-with-rows: &with-rows
  volumes:
    - work:/work
    # The table keeps its name, since ids are made from it.
    - type: bind
      source: ${DATA:-/dev/null}
      target: /input/${DATA:-none}
      read_only: true
      bind: { create_host_path: false }

services:
  kafka:
    image: apache/kafka:4.2.2 # the newest release without KAFKA-20734; see docs/guarantees.md
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      CLUSTER_ID: ZnJhdWRsaW5lLWxvY2FsAA
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # A topic that someone else's client creates by naming it is then like one of ours.
      KAFKA_NUM_PARTITIONS: 12
      KAFKA_LOG_RETENTION_HOURS: 2880
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:19092", --list]
      interval: 60s
      timeout: 30s
      start_period: 120s

  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes"]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s

  # Runs once. A model that is already in the volume is left alone, so a restart never swaps it under the workers.
  trainer:
    <<: [*fraudline, *with-rows]
    entrypoint: [sh, -ec]
    command:
      - |
        [ -e "$$ROWS" ] || fraudline data generate --rows 60000 --out "$$ROWS"
        [ -e /work/model ] || fraudline train "$$ROWS" --day 1 --out /work/model

  worker:
    <<: *fraudline
    restart: unless-stopped
    command: [detect, --model, /work/model, --host, 0.0.0.0, --port, "6066"]
    volumes: ["work:/work:ro"]
    deploy: { replicas: 2 }
    stop_grace_period: 30s
    depends_on:
      kafka: { condition: service_healthy }
      redis: { condition: service_healthy }
      trainer: { condition: service_completed_successfully }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:6066/health')"]
      interval: 10s
      start_period: 60s

  # Only on request: were it part of `up`, every restart would send the same rows, and raise the same alerts, again.
  replay:
    <<: [*fraudline, *with-rows]
    profiles: [replay]
    entrypoint: [sh, -ec, 'exec fraudline replay "$$ROWS" --day 2 "$$@"', replay]
    command: [--speed, max]
    depends_on:
      kafka: { condition: service_healthy }
      trainer: { condition: service_completed_successfully }

volumes:
  kafka:
  redis:
  work:
