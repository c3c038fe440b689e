# PostgreSQL, an API and workers:
#
#   docker compose up --build --scale worker=3
#
# The API is at http://127.0.0.1:8080. Set DUETIME_TOKEN to choose the admin
# token; otherwise the logs of the first start show a generated one. The same
# command upgrades: it replaces every node, and the new ones then migrate.
name: duetime

x-duetime: &duetime
  build: .
  environment:
    DATABASE_URL: postgres://postgres@postgres:5432/duetime?sslmode=disable
    # Apart from the URL, so that any character may appear in it.
    PGPASSWORD: &password ${POSTGRES_PASSWORD:-duetime}
    DUETIME_PUBLIC_URL: ${DUETIME_PUBLIC_URL:-http://127.0.0.1:8080}
    DUETIME_TOKEN: # passed through when set
  depends_on:
    postgres:
      condition: service_healthy
  healthcheck:
    test: [CMD, duetime, ready]
    interval: 5s
    timeout: 5s
    retries: 3
    start_period: 2m # in an upgrade, it waits for the old nodes to finish their tasks
  restart: unless-stopped
  stop_grace_period: 40s # running tasks finish first

services:
  postgres:
    image: postgres:17
    # Each node holds a pool; the default of 100 connections suits only a few.
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_DB: duetime
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while it initialises, the image runs a server on the socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 2s
      timeout: 5s
      retries: 30
    restart: unless-stopped
    stop_grace_period: 40s

  api:
    <<: *duetime
    command: [serve, --role, api]
    ports:
      - 127.0.0.1:8080:8080

  worker:
    <<: *duetime
    command: [serve, --role, worker]

volumes:
  postgres:
