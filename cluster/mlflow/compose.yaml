# A tracking server on PostgreSQL. Artifacts pass through it, so jobs need no keys to its store.
#   POSTGRES_PASSWORD=... docker compose -f cluster/mlflow/compose.yaml up -d
# It has no log-in, so it listens on loopback unless LISTEN names an address on a private network.
name: depthscene-mlflow
services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --username=mlflow]
      interval: 2s
      retries: 30
  server:
    build: {context: ../.., dockerfile: cluster/Dockerfile}
    restart: unless-stopped
    depends_on:
      database: {condition: service_healthy}
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD}
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --port=5000
      - --backend-store-uri=postgresql://mlflow@database/mlflow
      - --artifacts-destination=${ARTIFACTS:-/home/ray/artifacts}
    ports: ["${LISTEN:-127.0.0.1}:5000:5000"]
    volumes: [artifacts:/home/ray]
volumes:
  database:
  artifacts:
