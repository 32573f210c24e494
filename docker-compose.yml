# `docker compose up` serves on port 8000 with SQLite. docs/server.md has the rest, PostgreSQL included.
name: trainboard

services:
  trainboard:
    build: .
    restart: unless-stopped
    init: true
    ports:
      - "${TRAINBOARD_PUBLISH:-8000}:8000"
    env_file:
      - path: .env
        required: false
    environment:
      # The container's own, whatever `.env` says.
      TRAINBOARD_DATA_DIR: /data
      TRAINBOARD_HOST: 0.0.0.0
      TRAINBOARD_PORT: "8000"
      TRAINBOARD_PUBLISH: ${TRAINBOARD_PUBLISH:-8000}
      # A password switches from SQLite to the service below. It goes beside the URL, so it needs no escaping.
      TRAINBOARD_DATABASE_URL: ${TRAINBOARD_DATABASE_URL:-${POSTGRES_PASSWORD:+postgresql://trainboard@postgres/trainboard}}
      PGPASSWORD: ${POSTGRES_PASSWORD:-${PGPASSWORD:-}}
      # A password moves the files to the store below.
      TRAINBOARD_FILES_URL: ${TRAINBOARD_FILES_URL:-${S3_PASSWORD:+s3://trainboard/files}}
      AWS_ENDPOINT_URL: ${AWS_ENDPOINT_URL:-${S3_PASSWORD:+http://s3:8333}}
      AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:-${S3_PASSWORD:+trainboard}}
      AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:-${S3_PASSWORD:-}}
    volumes:
      - data:/data
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging:
      driver: local
    depends_on:
      postgres:
        condition: service_healthy
        required: false

  postgres:
    profiles: [postgres]
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: trainboard
      POSTGRES_DB: trainboard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that sets the database up listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=trainboard]
      interval: 5s
      retries: 12

  # SeaweedFS makes the bucket when the first file arrives. Its other ports need no key, so none is published.
  s3:
    profiles: [s3]
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: [mini, -dir=/data, -webdav=false, -admin.ui=false]
    environment:
      AWS_ACCESS_KEY_ID: trainboard
      AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:-}
    volumes:
      - s3:/data

volumes:
  data:
  postgres:
  s3:
