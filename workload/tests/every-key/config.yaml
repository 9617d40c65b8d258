mode: two-table
api:
  type: rest
  host: 127.0.0.1
  port: "8080"
  scheme: http
  endpoint: /items/{id}
  method: POST
  api_timeout: 3m
  num_retries: 3
  min_wait_time: 2s
  max_wait_time: 16s
  extra_params: {source: batch}
  body_file_path: body.json
  headers: {X-Name: "{name}"}
provider:
  sleep_time: 1m
  select_batch_size: 40000
  select_table: items
  select_retries: 5
  select_sql_path: select.sql
  key_column: id
  source:
    backend: ch
    credentials: {database: default, username: default, password: "", host: 127.0.0.1, port: "9000"}
  continuous_mode: {freshness: 168h}
fetcher:
  min_fetcher_workers: 4
  max_fetcher_workers: 8
  enable_warmup: true
  duration: 90s
  idle_time: 10s
  timeout: 40s
  rate: 1000
  circuit_breaker:
    enabled: true
    max_requests: 10
    consecutive_failure: 10
    total_failure_per_interval: 900
    interval: 60s
    timeout: 1h30m
writer:
  insert_batch_size: 10000
  insert_table: results
  insert_sql_path: insert.sql
  save_tag: nightly
  sink:
    backend: clickhouse
    credentials: {database: default, username: default, password: "", host: 127.0.0.1, port: 9000}
  correction:
    enable_errors_correction: true
    error_correction: 24h
    enable_timeouts_correction: true
    max_timeout_correction: 504h
log: {level: info, encoding: json}
shutdown: {grace_period: 60s, db_save_timeout: 30s}
