global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  # By DNS, so that every replica is found.
  - job_name: breakwater
    dns_sd_configs:
      - {type: A, refresh_interval: 5s, port: 8090, names: [gateway]}
      - {type: A, refresh_interval: 5s, port: 8082, names: [tax-service]}
      - {type: A, refresh_interval: 5s, port: 8081, names: [tax-service-prod]}
      - {type: A, refresh_interval: 5s, port: 9090, names: [joke-service]}
      - {type: A, refresh_interval: 5s, port: 8083, names: [target-finder]}
      - {type: A, refresh_interval: 5s, port: 4040, names: [target-router]}
      - {type: A, refresh_interval: 5s, port: 5051, names: [account-service]}
      - {type: A, refresh_interval: 5s, port: 5056, names: [bank-rates]}
      - {type: A, refresh_interval: 5s, port: 5052, names: [fund-transfer]}
    relabel_configs:
      - {source_labels: [__meta_dns_name], target_label: service}
