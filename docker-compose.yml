# The production roles, with PostgreSQL and Redis. Beside this file it needs inbox.toml, and a .env
# with POSTGRES_PASSWORD and the secrets that inbox.toml names: see docs/configuration.md.
name: webhook-inbox

x-password: &password "${POSTGRES_PASSWORD:?add a long random value to .env}"

x-image: &image
  build: .
  init: true
  env_file: .env
  environment:
    DATABASE_URL: postgresql://inbox@postgres:5432/inbox
    # Apart from the URL, so that it needs no escaping.
    PGPASSWORD: *password
    REDIS_URL: redis://redis:6379/0
    # A .env that is also used outside Docker must not move these.
    INBOX_CONFIG: /config/inbox.toml
    PORT: "8000"
  volumes:
    - ${INBOX_FOLDER:-.}:/config:ro
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-role: &role
  <<: *image
  restart: unless-stopped
  # Longer than a handler's default timeout, so that work in progress finishes.
  stop_grace_period: 40s
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

x-checks: &checks
  interval: 15s
  timeout: 10s
  retries: 3
  start_period: 60s

services:
  migrate:
    <<: *image
    command: [flask, db, upgrade]
    depends_on:
      postgres: { condition: service_healthy }

  web:
    <<: *role
    command: [gunicorn, "wsgi:app"]
    # It acknowledges deliveries without Redis.
    depends_on:
      migrate: { condition: service_completed_successfully }
    ports:
      - ${INBOX_PUBLISH:-127.0.0.1:8000}:8000
    healthcheck:
      <<: *checks
      test:
        - CMD
        - python
        - -c
        - import os, urllib.request; urllib.request.urlopen(f"http://127.0.0.1:{os.environ['PORT']}/readyz")

  relay:
    <<: *role
    command: [flask, inbox, relay]
    healthcheck:
      <<: *checks
      test: [CMD, webhook-inbox, alive, relay]

  worker:
    <<: *role
    command: [celery, -A, tasks, worker]
    healthcheck:
      <<: *checks
      test: [CMD, webhook-inbox, alive, worker]

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: inbox
      POSTGRES_PASSWORD: *password
    volumes:
      - database:/var/lib/postgresql
    shm_size: 256mb
    healthcheck:
      <<: *checks
      interval: 3s
      # Over TCP, since the server that runs while the image initialises listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, inbox]

  redis:
    image: redis:8
    restart: unless-stopped
    # It holds nothing that the outbox can't publish again.
    command: [redis-server, --save, ""]
    healthcheck:
      <<: *checks
      interval: 3s
      test: [CMD, redis-cli, ping]

volumes:
  database:
