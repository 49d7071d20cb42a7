# Postgres, otel-traj and a Collector on one machine. docs/operating.md has the first start, which writes .env.
name: otel-traj

x-hardened: &hardened
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  postgres:
    image: &postgres pgvector/pgvector:0.8.7-pg18
    restart: unless-stopped
    # Errors and statements can quote conversations.
    command:
      - --log_min_messages=log
      - --log_min_error_statement=panic
      - --log_error_verbosity=terse
      - --log_parameter_max_length=0
    environment:
      POSTGRES_USER: otel_traj
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?put a random one in deploy/.env}
    volumes:
      - postgres:/var/lib/postgresql
    shm_size: 256m
    stop_grace_period: 1m
    healthcheck:
      # Over TCP: the server that initialises the folder answers on the socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=otel_traj]
      interval: 2s
      retries: 60

  otel-traj:
    <<: *hardened
    image: otel-traj:0.1.0
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [serve]
    environment:
      OTEL_TRAJ_DATABASE_URL: postgresql://otel_traj@postgres/otel_traj
      # Outside the URL, where it would have to be percent-encoded.
      PGPASSWORD: *password
    ports:
      - 127.0.0.1:6318:6318
    tmpfs: [/tmp]
    mem_limit: 2g
    stop_grace_period: 45s
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:6318/readyz', trust_env=False).raise_for_status()"]
      interval: 10s
      timeout: 10s
      start_period: 5m

  # A new volume belongs to root, and the Collector's image has no shell.
  queue-owner:
    image: *postgres
    entrypoint: [chown, "10001:10001", /queue]
    network_mode: none
    volumes:
      - queue:/queue

  # It does not wait for otel-traj: its queue is there for when otel-traj is away.
  collector:
    <<: *hardened
    image: otel/opentelemetry-collector-contrib:0.165.0
    user: "10001:10001"
    # For a backend of your own, drop the second --config and set OTEL_TRAJ_BACKEND_URL below.
    command:
      - --config=/etc/otel-traj/otel-collector.yaml
      - --config=/etc/otel-traj/collector-no-backend.yaml
    environment:
      OTEL_TRAJ_URL: http://otel-traj:6318
      # No default: the Collector drops what otel-traj refuses for lack of a key.
      OTEL_TRAJ_API_KEY: ${OTEL_TRAJ_API_KEY:?put a key from otel-traj keys create in deploy/.env}
      OTEL_TRAJ_COLLECTOR_GRPC: 0.0.0.0:4317
      OTEL_TRAJ_COLLECTOR_HTTP: 0.0.0.0:4318
      OTEL_TRAJ_COLLECTOR_QUEUE_DIR: /queue/otel-traj
    # The Collector asks senders for no key.
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
    volumes:
      - ../otel-collector.yaml:/etc/otel-traj/otel-collector.yaml:ro
      - ./collector-no-backend.yaml:/etc/otel-traj/collector-no-backend.yaml:ro
      - queue:/queue
    mem_limit: 1536m
    depends_on:
      queue-owner:
        condition: service_completed_successfully

volumes:
  postgres:
  queue:
