# Redis, two workers and Prometheus on one machine. From this folder:
#
#   openssl rand -hex 24 > monitor.token
#   export MONITOR_TOKEN=$(cat monitor.token) ADMIN_TOKEN=$(openssl rand -hex 24)
#   docker compose up --build
#
# The dashboard is on 127.0.0.1:7480, and Prometheus on 127.0.0.1:9090.
x-worker: &worker
  image: spillway
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  command: [--config, /etc/spillway.yaml, --log-format, json]
  environment:
    ADMIN_TOKEN: ${ADMIN_TOKEN:?see the top of compose.yaml}
    MONITOR_TOKEN: ${MONITOR_TOKEN:?see the top of compose.yaml}
  volumes: ["./spillway.yaml:/etc/spillway.yaml:ro"]
  depends_on: [redis]
  restart: unless-stopped
  stop_grace_period: 35s # longer than shutdown_timeout
  read_only: true

services:
  redis:
    image: ${REDIS_IMAGE:-redis:7.4}
    # It has no password, and no port outside this stack's network.
    command: [redis-server, /etc/redis.conf, --protected-mode, "no"]
    volumes: ["../redis.conf:/etc/redis.conf:ro", "redis:/data"]
    restart: unless-stopped
  worker-1:
    <<: *worker
    ports: ["127.0.0.1:7480:7480"]
  worker-2: *worker
  prometheus:
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./monitor.token:/etc/prometheus/monitor.token:ro
      - ../alerts.yaml:/etc/prometheus/alerts.yaml:ro
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

volumes:
  redis:
