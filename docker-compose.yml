# The whole stack, published on 127.0.0.1 only. deploy/compose holds the variations.
# A variable with no value here is passed on from your shell.
name: breakwater

x-build: &build
  context: .
  dockerfile: deploy/Dockerfile

x-bases: &bases
  LTO: ${LTO:-false}
  RUST_IMAGE: ${RUST_IMAGE:-rust:1.95-slim-bookworm}
  RUNTIME_IMAGE: ${RUNTIME_IMAGE:-debian:bookworm-slim}

x-server: &server
  restart: unless-stopped
  logging: {options: {max-size: 10m, max-file: "3"}}

x-service: &service
  <<: *server
  mem_limit: 128m
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  stop_grace_period: 35s

x-common: &common
  WORKERS:
  LOG_LEVEL:
  LOG_ENCODING:
  OTEL_EXPORTER_OTLP_ENDPOINT:
  OTEL_EXPORTER_OTLP_TRACES_ENDPOINT:
  OTEL_EXPORTER_OTLP_HEADERS:
  OTEL_SDK_DISABLED:

x-tax: &tax
  <<: *service
  environment:
    <<: *common
    TAXAPP_TAXCALCULATOR_BASEURL: ${TAXAPP_TAXCALCULATOR_BASEURL:-http://sandbox:5001/tax-calculator}
    TAXAPP_TAXCALCULATOR_CACHETTL:
    TAXAPP_INCLUDETAXYEAR:
    TAXAPP_DEFAULTYEAR:
    TAXAPP_CIRCUITBREAKERENABLED:
    TAXAPP_CIRCUITBREAKER_REQUESTTHRESHOLD:
    TAXAPP_CIRCUITBREAKER_FAILURERATIO:
    TAXAPP_CIRCUITBREAKER_TIMEOUT:
    TAXAPP_CIRCUITBREAKER_MAXHALFOPENREQS:
    TAXAPP_LOGGING_ENABLED:
    TAXAPP_LOGGING_LEVEL:
  depends_on:
    sandbox: &healthy {condition: service_healthy}

services:
  gateway:
    <<: *service
    mem_limit: 512m
    build: {<<: *build, args: {<<: *bases, PROGRAM: gateway, PORT: 8080, PROBE_PORT: 8090}}
    ports: [127.0.0.1:8080:8080, 127.0.0.1:8090:8090]
    environment:
      <<: *common
      ADMIN_TOKEN:
      ACCESS_LOG:
      DOCS:
      TRUSTED_PROXIES:
      BANKING_AUTH:
      BANKING_API_KEY_HASH:
      REDIS_URL: redis://redis
      TAX_SERVICE_URL: http://tax-service:8082
      JOKE_SERVICE_URL: http://joke-service:9090
      TARGET_FINDER_URL: http://target-finder:8083
      TARGET_ROUTER_URL: http://target-router:4040
      ACCOUNT_SERVICE_URL: http://account-service:5051
      BANK_RATES_URL: http://bank-rates:5056
      FUND_TRANSFER_URL: http://fund-transfer:5052
    depends_on:
      tax-service: *healthy
      joke-service: *healthy
      target-router: *healthy
      demo-accounts: {condition: service_completed_successfully}

  tax-service:
    <<: *tax
    build: {<<: *build, args: {<<: *bases, PROGRAM: tax-service, PORT: 8082}}
    ports: [127.0.0.1:8082:8082]

  tax-service-prod:
    <<: *tax
    build: {<<: *build, args: {<<: *bases, PROGRAM: tax-service, PORT: 8081}}
    command: [prod]
    ports: [127.0.0.1:8081:8081]

  joke-service:
    <<: *service
    build: {<<: *build, args: {<<: *bases, PROGRAM: joke-service, PORT: 9090}}
    ports: [127.0.0.1:9090:9090]
    environment:
      <<: *common
      EXTERNAL_SERVICE__RANDOM_NAME: ${EXTERNAL_SERVICE__RANDOM_NAME:-http://sandbox:5001/api/v0/}
      EXTERNAL_SERVICE__RANDOM_JOKE: ${EXTERNAL_SERVICE__RANDOM_JOKE:-http://sandbox:5001/joke}
      REDIS_URL: redis://redis
      NAME_QUOTA_PER_SECOND:
      JOKE_TOKENS:
      JOKE_REQUESTS:
      TRUSTED_PROXIES:
    depends_on: {sandbox: *healthy, redis: *healthy}

  target-finder:
    <<: *service
    mem_limit: 768m
    build: {<<: *build, args: {<<: *bases, PROGRAM: target-finder, PORT: 8083}}
    ports: [127.0.0.1:8083:8083]
    environment: *common

  target-router:
    <<: *service
    mem_limit: 512m
    build: {<<: *build, args: {<<: *bases, PROGRAM: target-router, PORT: 4040}}
    ports: [127.0.0.1:4040:4040]
    environment:
      <<: *common
      HTTPBIN_URL: ${HTTPBIN_URL:-http://sandbox:5001}
      TARGET_FINDER_LINK: http://target-finder:8083
      REDIS_URL: redis://redis
      TARGET:
      TOKENS:
      REQUESTS:
      RATE_LIMIT_BY:
      DEBUG_RATE_LIMITS:
      TRUSTED_PROXIES:
    depends_on: {sandbox: *healthy, redis: *healthy, target-finder: *healthy}

  account-service:
    <<: *service
    build: {<<: *build, args: {<<: *bases, PROGRAM: account-service, PORT: 5051}}
    ports: [127.0.0.1:5051:5051]
    environment:
      <<: *common
      DATABASE_URL: postgres://breakwater@postgres/accounts
      PGPASSWORD: ${POSTGRES_PASSWORD:-breakwater}
    depends_on: {postgres: *healthy}

  bank-rates:
    <<: *service
    build: {<<: *build, args: {<<: *bases, PROGRAM: bank-rates, PORT: 5056}}
    ports: [127.0.0.1:5056:5056]
    environment:
      <<: *common
      RATES_SOURCE:
      RATES_REQUIRED:
      RATES_REFRESH:
      RATES_MAX_AGE:

  fund-transfer:
    <<: *service
    mem_limit: 256m
    build: {<<: *build, args: {<<: *bases, PROGRAM: fund-transfer, PORT: 5052}}
    ports: [127.0.0.1:5052:5052]
    environment:
      <<: *common
      DATABASE_URL: postgres://breakwater@postgres/ledger
      PGPASSWORD: ${POSTGRES_PASSWORD:-breakwater}
      ACCOUNT_SERVICE_URL: http://account-service:5051
      BANK_RATES_URL: http://bank-rates:5056
      BREAKER_WINDOW:
      BREAKER_MIN_CALLS:
      BREAKER_FAILURE_RATE:
      BREAKER_CONSECUTIVE_FAILURES:
      BREAKER_OPEN_FOR:
      BREAKER_PROBES:
    depends_on: {postgres: *healthy, account-service: *healthy, bank-rates: *healthy}

  demo-accounts:
    <<: *service
    build: {<<: *build, args: {<<: *bases, PROGRAM: breakwater}}
    command: [open-demo-accounts]
    restart: on-failure:5
    healthcheck: {disable: true}
    environment:
      ACCOUNT_SERVICE_URL: http://account-service:5051
      FUND_TRANSFER_URL: http://fund-transfer:5052
    depends_on: {fund-transfer: *healthy}

  sandbox:
    <<: *service
    build: {<<: *build, args: {<<: *bases, PROGRAM: sandbox, PORT: 5001}}
    ports: [127.0.0.1:5001:5001]
    environment: *common

  redis:
    <<: *server
    image: ${REDIS_IMAGE:-redis:7-bookworm}
    # All that it holds expires, and can be lost.
    command: [redis-server, --save, "", --protected-mode, "no", --maxmemory, 128mb, --maxmemory-policy, volatile-ttl]
    healthcheck: {test: [CMD, redis-cli, ping], interval: 2s, retries: 15}

  postgres:
    <<: *server
    image: ${POSTGRES_IMAGE:-postgres:15-bookworm}
    stop_signal: SIGINT
    environment:
      POSTGRES_USER: breakwater
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-breakwater}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/compose/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    # Over TCP, because the first start answers on its socket before the databases exist.
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, breakwater, -d, ledger], interval: 2s, retries: 30}

  prometheus:
    <<: *server
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v2.55.1}
    command: [--config.file=/etc/breakwater/compose.yml, --storage.tsdb.path=/prometheus]
    ports: [127.0.0.1:9091:9090]
    volumes: [prometheus:/prometheus, ./deploy/prometheus:/etc/breakwater:ro]
    healthcheck: {test: [CMD, wget, -qO-, "http://127.0.0.1:9090/-/ready"], interval: 2s, retries: 30}

  grafana:
    <<: *server
    image: ${GRAFANA_IMAGE:-grafana/grafana:11.6.0}
    deploy: {replicas: "${GRAFANA_REPLICAS:-1}"}
    ports: [127.0.0.1:3000:3000]
    environment:
      PROMETHEUS_URL: http://prometheus:9090
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/breakwater/stack.json
    volumes:
      - grafana:/var/lib/grafana
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/breakwater:ro
    depends_on: {prometheus: *healthy}

  clickhouse:
    <<: *server
    profiles: [workload]
    image: ${CLICKHOUSE_IMAGE:-clickhouse/clickhouse-server:24.8}
    environment:
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:-breakwater}
    volumes: [clickhouse:/var/lib/clickhouse]
    healthcheck:
      test: [CMD-SHELL, 'clickhouse-client --password "$$CLICKHOUSE_PASSWORD" --query "SELECT 1"']
      interval: 2s
      retries: 30

  # docker compose run --rm workload tax -host http://gateway:8080
  workload:
    profiles: [workload]
    build: {<<: *build, args: {<<: *bases, PROGRAM: workload}}
    command: [--version]
    healthcheck: {disable: true}
    depends_on: {clickhouse: *healthy}

volumes:
  postgres:
  prometheus:
  grafana:
  clickhouse:
