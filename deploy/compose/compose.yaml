# A whole cluster on one machine, for trying Lakegate. It has no authentication and well-known passwords, so its
# ports are published on loopback only. The console is at http://127.0.0.1:8181/.
name: lakegate

x-lakegate: &lakegate
  build: ../..
  read_only: true
  cap_drop: [ALL]
  volumes: [/tmp]
  stop_grace_period: 30s
  restart: unless-stopped
  depends_on:
    redis: { condition: service_healthy }
    minio: { condition: service_healthy }
  environment:
    LAKEGATE_WAREHOUSE: s3://lake/warehouse
    LAKEGATE_REDIS: redis://redis:6379
    LAKEGATE_HTTP: 0.0.0.0:8181
    AWS_ENDPOINT_URL: http://minio:9000
    AWS_REGION: us-east-1
    AWS_ACCESS_KEY_ID: lakegate
    AWS_SECRET_ACCESS_KEY: lakegate-secret
  healthcheck:
    test:
      [CMD, node, -e, "fetch('http://127.0.0.1:8181/readyz').then((reply) => process.exit(reply.ok ? 0 : 1))"]
    interval: 5s
    start_period: 30s

services:
  coordinator-1:
    <<: *lakegate
    command: [serve, "--listen=0.0.0.0:50051", "--advertise=coordinator-1:50051", --allow-unauthenticated]
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:8181:8181"]

  coordinator-2:
    <<: *lakegate
    command: [serve, "--listen=0.0.0.0:50051", "--advertise=coordinator-2:50051", --allow-unauthenticated]
    ports: ["127.0.0.1:50052:50051", "127.0.0.1:8182:8181"]

  rewriter:
    <<: *lakegate
    command: [rewriter]
    scale: 2

  redis:
    image: redis:8.8.0
    command: [redis-server, --save, "", --maxmemory-policy, noeviction]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s

  minio:
    image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    # A folder that is there at the start is a bucket.
    entrypoint: [sh, -c, "mkdir -p /data/lake && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: lakegate
      MINIO_ROOT_PASSWORD: lakegate-secret
    volumes: ["tables:/data"]
    ports: ["127.0.0.1:9000:9000"]
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 2s
      start_period: 30s

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../helm/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/lakegate/dashboard.json
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/lakegate.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/lakegate.yaml:ro
      - ../helm/files/dashboard.json:/etc/lakegate/dashboard.json:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  tables: {}
