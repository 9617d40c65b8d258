# Asks the local stack for the tax on each of a few salaries, and stores the answers:
#   workload run -config workload/config.example.yaml
# Paths are relative to this file. docs/workload.md lists every key.
mode: two-table

api:
  host: localhost
  port: 8080
  endpoint: /income-salary
  method: POST
  body_file_path: example/body.json
  headers:
    X-Request-Id: "workload-{id}"
  api_timeout: 30s
  num_retries: 3

provider:
  key_column: id
  select_sql_path: example/select.sql
  source:
    backend: sqlite
    credentials:
      database: example/results.db

fetcher:
  max_fetcher_workers: 8

writer:
  insert_table: taxes
  insert_sql_path: example/insert.sql
  save_tag: example
  sink:
    backend: sqlite
    credentials:
      database: example/results.db

log:
  encoding: console
