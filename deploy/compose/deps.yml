# Only the supporting servers, for services that run from source on this machine.
services:
  redis:
    ports: [127.0.0.1:6379:6379]

  postgres:
    ports: [127.0.0.1:5432:5432]

  clickhouse:
    ports: [127.0.0.1:9000:9000]

  # On the host's network, since those services listen on its loopback address.
  prometheus:
    network_mode: host
    ports: !reset []
    command:
      - --config.file=/etc/breakwater/host.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9091
    healthcheck: {test: [CMD, wget, -qO-, "http://127.0.0.1:9091/-/ready"]}

  grafana:
    network_mode: host
    ports: !reset []
    environment:
      PROMETHEUS_URL: http://127.0.0.1:9091
      GF_SERVER_HTTP_ADDR: 127.0.0.1
