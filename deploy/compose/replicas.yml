# Two replicas of each service, behind two gateways. Only the gateways are published.
x-replicated: &replicated
  ports: !reset []
  deploy: {replicas: 2}

x-gateway: &gateway
  command: [--config, /etc/breakwater/gateway.yaml]
  volumes: [./deploy/compose/replicas.gateway.yaml:/etc/breakwater/gateway.yaml:ro]

services:
  gateway: *gateway

  second-gateway:
    <<: *gateway
    extends: {file: docker-compose.yml, service: gateway}
    ports: !override [127.0.0.1:8180:8080, 127.0.0.1:8190:8090]
    # So that Prometheus finds both under one name.
    networks: {default: {aliases: [gateway]}}

  tax-service: *replicated
  tax-service-prod: *replicated
  joke-service: *replicated
  target-finder: *replicated
  target-router: *replicated
  account-service: *replicated
  bank-rates: *replicated
  fund-transfer: *replicated

  sandbox:
    ports: !reset []
