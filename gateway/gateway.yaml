# The stack's gateway. This file is built in, and used when no --config is given.
listen: "${HOST:-127.0.0.1}:${PORT:-8080}"
admin: "${HOST:-127.0.0.1}:${ADMIN_PORT:-8090}"
admin_token: "${ADMIN_TOKEN:-}"
redis: ${REDIS_URL:-}
trusted_proxies: ["${TRUSTED_PROXIES:-}"]
access_log: ${ACCESS_LOG:-false}
docs: ${DOCS:-/docs}

# BANKING_AUTH=banking puts this key on every route that reaches a banking service.
auth:
  banking:
    api_keys:
      keys:
        client:
          hash: ${BANKING_API_KEY_HASH:-}
          scopes: ["bank:admin"]

# Each timeout is above that service's own deadline, so the service's answer comes first.
# `adaptive` is named where a slow response means a queue, and not a slow third party.
upstreams:
  tax:
    servers: ["${TAX_SERVICE_URL:-http://localhost:8082}"]
    timeout: 28s
    health_check: &ready {path: /health/ready, interval: 1s}
    openapi: /openapi.json
  joke:
    servers: ["${JOKE_SERVICE_URL:-http://localhost:9090}"]
    timeout: 6s
    health_check: *ready
    openapi: /openapi.json
  finder:
    servers: ["${TARGET_FINDER_URL:-http://localhost:8083}"]
    timeout: 22s
    adaptive: true
    health_check: *ready
    openapi: /openapi.json
  router:
    servers: ["${TARGET_ROUTER_URL:-http://localhost:4040}"]
    timeout: 27s
    health_check: *ready
    openapi: /openapi.json
  accounts:
    servers: ["${ACCOUNT_SERVICE_URL:-http://localhost:5051}"]
    timeout: 12s
    adaptive: true
    health_check: *ready
    openapi: /openapi.json
  rates:
    servers: ["${BANK_RATES_URL:-http://localhost:5056}"]
    timeout: 12s
    adaptive: true
    health_check: *ready
    openapi: /openapi.json
  transfers:
    servers: ["${FUND_TRANSFER_URL:-http://localhost:5052}"]
    timeout: 12s
    adaptive: true
    health_check: *ready
    openapi: /openapi.json

routes:
  - {path: /income-salary, upstream: tax}
  - {path: /joke, upstream: joke, rewrite: /}
  - {path: /target, upstream: finder, max_body: 32MiB}
  - {path: /find, upstream: router, max_body: 32MiB}
  - path: /banking/account/*
    upstream: accounts
    auth: ${BANKING_AUTH:-}
  - path: /banking/rates/*
    upstream: rates
    auth: ${BANKING_AUTH:-}
  - path: /banking/fundTransfer/*
    upstream: transfers
    auth: ${BANKING_AUTH:-}
  - path: /actuator/*
    upstream: transfers
    auth: ${BANKING_AUTH:-}
  - path: /overview/{account}
    auth: ${BANKING_AUTH:-}
    deadline: 13s
    compose:
      account: {upstream: accounts, path: "/banking/account/getSpecificAccount/{account}"}
      balance: {upstream: transfers, path: "/banking/fundTransfer/getBalance/{account}"}
      transfers: {upstream: transfers, path: "/banking/fundTransfer/getTxnForAccount/{account}?limit=10"}
      joke: {upstream: joke, path: /, optional: true, timeout: 1s}
