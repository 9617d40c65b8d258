# Unlike the built-in file, this hedges reads between replicas, and has a limit that both gateways share.
listen: 0.0.0.0:8080
admin: 0.0.0.0:8090
admin_token: "${ADMIN_TOKEN:-}"
redis: ${REDIS_URL}
docs: ${DOCS:-/docs}
trusted_proxies: ["${TRUSTED_PROXIES:-}"]
access_log: ${ACCESS_LOG:-false}

auth:
  banking:
    api_keys:
      keys:
        client:
          hash: ${BANKING_API_KEY_HASH:-}
          scopes: ["bank:admin"]

upstreams:
  tax: {servers: ["${TAX_SERVICE_URL}"], timeout: 28s, hedge: true, health_check: &ready {path: /health/ready, interval: 500ms}, openapi: /openapi.json}
  joke: {servers: ["${JOKE_SERVICE_URL}"], timeout: 6s, hedge: true, health_check: *ready, openapi: /openapi.json}
  finder: {servers: ["${TARGET_FINDER_URL}"], timeout: 22s, adaptive: true, health_check: *ready, openapi: /openapi.json}
  router: {servers: ["${TARGET_ROUTER_URL}"], timeout: 27s, health_check: *ready, openapi: /openapi.json}
  accounts: {servers: ["${ACCOUNT_SERVICE_URL}"], timeout: 12s, adaptive: true, hedge: true, health_check: *ready, openapi: /openapi.json}
  rates: {servers: ["${BANK_RATES_URL}"], timeout: 12s, adaptive: true, health_check: *ready, openapi: /openapi.json}
  transfers: {servers: ["${FUND_TRANSFER_URL}"], timeout: 12s, adaptive: true, hedge: true, health_check: *ready, openapi: /openapi.json}

routes:
  - {path: /income-salary, upstream: tax}
  - {path: /joke, upstream: joke, rewrite: /}
  - {path: /target, upstream: finder, max_body: 32MiB}
  - {path: /find, upstream: router, max_body: 32MiB}
  - path: /banking/account/createAccount
    upstream: accounts
    auth: ${BANKING_AUTH:-}
    rate_limit: {per_minute: 6, burst: 20}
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
