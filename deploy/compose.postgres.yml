# PostgreSQL, one container that takes requests, and several that do the work. docs/cluster.md is the guide.
name: janitor

x-janitor: &janitor
  image: ${JANITOR_IMAGE:-janitor}
  env_file: [.env]
  environment:
    JANITOR_DATABASE_URL: postgresql://janitor:${POSTGRES_PASSWORD}@postgres/janitor
  networks: [default, database]
  restart: unless-stopped
  stop_grace_period: 60s
  read_only: true
  tmpfs:
    - /tmp:exec,mode=1777
  cap_drop: [ALL]
  security_opt:
    - no-new-privileges
    # What the sandbox needs: its system calls, its mounts, and a /proc of its own.
    - seccomp=seccomp.json
    - apparmor=janitor
    - systempaths=unconfined

services:
  # It runs no job, but /setup and the diagnostics try the sandbox here.
  janitor:
    <<: *janitor
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        TOOLCHAINS: ${TOOLCHAINS:-}
    command: [serve, --host, 0.0.0.0, --no-worker]
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - state:/var/lib/janitor
    depends_on:
      postgres: {condition: service_healthy}

  # Each gets a state volume of its own, which holds nothing that cannot be made again.
  worker:
    <<: *janitor
    command: [worker]
    deploy:
      replicas: ${WORKERS:-2}
    healthcheck:
      test: [CMD, janitor, status]
    depends_on:
      janitor: {condition: service_healthy}

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: janitor
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put a password of letters and digits in deploy/.env}
    command: [postgres, -c, max_connections=200]
    networks: [database]
    volumes:
      - postgres:/var/lib/postgresql/data
    restart: unless-stopped
    security_opt: [no-new-privileges]
    healthcheck:
      # Over TCP, which stays closed while the first start sets the database up.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, janitor]
      interval: 5s
      start_period: 60s

networks:
  database:
    internal: true

volumes:
  state:
  postgres:
