# `docker compose up` serves on port 8000 with SQLite. docs/team.md has the rest, PostgreSQL included.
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
      # A password switches from SQLite to the service below. It goes beside the URL, so it needs no escaping.
      TRAINBOARD_DATABASE_URL: ${TRAINBOARD_DATABASE_URL:-${POSTGRES_PASSWORD:+postgresql://trainboard@postgres/trainboard}}
      PGPASSWORD: ${POSTGRES_PASSWORD:-${PGPASSWORD:-}}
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

volumes:
  data:
  postgres:
