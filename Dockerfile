FROM python:3.13-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/trainboard \
    && /opt/trainboard/bin/pip install --no-cache-dir --constraint constraints.txt '.[postgres]'

FROM python:3.13-slim
RUN useradd --uid 10001 --create-home trainboard && install -d -o trainboard -g trainboard -m 700 /data
COPY --from=build /opt/trainboard /opt/trainboard
ENV PATH=/opt/trainboard/bin:$PATH TRAINBOARD_DATA_DIR=/data TRAINBOARD_HOST=0.0.0.0 TRAINBOARD_PORT=8000
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s \
    CMD ["python", "-c", "import httpx, os; httpx.get(f\"http://127.0.0.1:{os.environ['TRAINBOARD_PORT']}/healthz\", trust_env=False).raise_for_status()"]
CMD ["trainboard", "serve"]
