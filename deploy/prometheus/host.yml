# For `make deps`. It has no alerts, since most of these are usually not running.
global:
  scrape_interval: 5s

scrape_configs:
  - job_name: breakwater
    static_configs:
      # tax-service or target-finder, when started alone.
      - {targets: ["127.0.0.1:8080"], labels: {service: alone}}
      - {targets: ["127.0.0.1:8090"], labels: {service: gateway}}
      - {targets: ["127.0.0.1:8082"], labels: {service: tax-service}}
      - {targets: ["127.0.0.1:8081"], labels: {service: tax-service-prod}}
      - {targets: ["127.0.0.1:9090"], labels: {service: joke-service}}
      - {targets: ["127.0.0.1:8083"], labels: {service: target-finder}}
      - {targets: ["127.0.0.1:4040"], labels: {service: target-router}}
      - {targets: ["127.0.0.1:5051"], labels: {service: account-service}}
      - {targets: ["127.0.0.1:5056"], labels: {service: bank-rates}}
      - {targets: ["127.0.0.1:5052"], labels: {service: fund-transfer}}
