# The demo on PostgreSQL, which only this file's own network can reach:
#   docker compose -f docker/compose.yaml up --build --exit-code-from demo
#   docker compose -f docker/compose.yaml cp demo:/job/omop-gram-demo/report.html .
name: omop-gram

services:
  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: demo
      POSTGRES_PASSWORD: demo
    healthcheck:
      # Over TCP, since the server that sets the database up listens only on its socket.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "demo"]
      interval: 2s
      retries: 30

  demo:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      PGPASSWORD: demo
    command: ["demo", "--dsn", "postgresql://demo@postgres/demo"]
