# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 30s

tests:
  - name: a service is down when every replica fails or has vanished, not when one does
    interval: 30s
    input_series:
      - {series: 'up{service="gateway"}', values: 1 0x200}
      - {series: 'up{service="bank-rates"}', values: 1 stale}
      - {series: 'up{service="tax-service", instance="a"}', values: 0x200}
      - {series: 'up{service="tax-service", instance="b"}', values: 1x200}
      - {series: 'up{service="tax-service-prod"}', values: 1x200}
      - {series: 'up{service="joke-service"}', values: 1x200}
      - {series: 'up{service="target-finder"}', values: 1x200}
      - {series: 'up{service="target-router"}', values: 1x200}
      - {series: 'up{service="account-service"}', values: 1x200}
      - {series: 'up{service="fund-transfer"}', values: 1x200}
    alert_rule_test:
      - {eval_time: 1m, alertname: ServiceDown}
      - eval_time: 90m
        alertname: ServiceDown
        exp_alerts:
          - exp_labels: {service: gateway, severity: page}
            exp_annotations: {summary: No replica of gateway answers}
          - exp_labels: {service: bank-rates, severity: page}
            exp_annotations: {summary: No replica of bank-rates answers}

  - name: a breaker that keeps failing its probes alerts, and a brief opening does not
    interval: 30s
    input_series:
      - series: fund_transfer_circuit_breaker_state{service="fund-transfer", name="bank-rates-service"}
        values: 1 3 2 3 2 3
      - series: taxapp_circuit_breaker_state{service="tax-service", name="tax-api"}
        values: 1 1 1 1 3 1
    alert_rule_test:
      - eval_time: 2m
        alertname: BreakerNotClosed
        exp_alerts:
          - exp_labels: {service: fund-transfer, name: bank-rates-service, severity: ticket}
            exp_annotations: {summary: fund-transfer cannot rely on bank-rates-service}

  - name: a breaker that is half-open for want of calls stops alerting
    interval: 30s
    input_series:
      - {series: 'taxapp_circuit_breaker_state{service="tax-service", name="tax-api"}', values: 3 2x20}
    alert_rule_test:
      - {eval_time: 8m, alertname: BreakerNotClosed}

  - name: a replica that stays avoided alerts, and one that recovers does not
    interval: 1m
    input_series:
      - {series: 'gateway_replica_avoided{service="gateway", name="tax@a"}', values: 1x10}
      - {series: 'gateway_replica_avoided{service="gateway", name="tax@b"}', values: 1 1 0x8}
    alert_rule_test:
      - eval_time: 8m
        alertname: ReplicaAvoided
        exp_alerts:
          - exp_labels: {service: gateway, name: tax@a, severity: ticket}
            exp_annotations: {summary: The gateway avoids tax@a}

  - name: server errors count, while callers' errors and probes do not
    interval: 1m
    input_series:
      - {series: 'a_http_requests_total{service="a", endpoint="/x", status="200"}', values: 0+90x10}
      - {series: 'a_http_requests_total{service="a", endpoint="/x", status="503"}', values: 0+10x10}
      - {series: 'a_http_requests_total{service="a", endpoint="/health/ready", status="200"}', values: 0+900x10}
      - {series: 'b_http_requests_total{service="b", endpoint="/x", status="404"}', values: 0+90x10}
      - {series: 'b_http_requests_total{service="b", endpoint="/x", status="500"}', values: 0+1x10}
      - {series: 'b_http_requests_total{service="b", endpoint="/health/ready", status="503"}', values: 0+50x10}
    alert_rule_test:
      - eval_time: 8m
        alertname: ManyErrors
        exp_alerts:
          - exp_labels: {service: a, severity: page}
            exp_annotations: {summary: a fails 10% of requests}

  - name: a slow tail alerts
    interval: 1m
    input_series:
      - {series: 'a_http_request_duration_seconds_bucket{service="a", le="1"}', values: 0+90x12}
      - {series: 'a_http_request_duration_seconds_bucket{service="a", le="5"}', values: 0+100x12}
      - {series: 'a_http_request_duration_seconds_bucket{service="a", le="+Inf"}', values: 0+100x12}
      - {series: 'b_http_request_duration_seconds_bucket{service="b", le="1"}', values: 0+100x12}
      - {series: 'b_http_request_duration_seconds_bucket{service="b", le="+Inf"}', values: 0+100x12}
    alert_rule_test:
      - eval_time: 10m
        alertname: SlowAnswers
        exp_alerts:
          - exp_labels: {service: a, severity: ticket}
            exp_annotations: {summary: One answer in a hundred from a takes over 2 s}

  - name: limiting without Redis alerts until Redis is back
    interval: 15s
    input_series:
      - {series: 'a_rate_limit_fallbacks_total{service="a"}', values: 0+5x16 80x16}
    alert_rule_test:
      - eval_time: 4m
        alertname: RateLimitNotShared
        exp_alerts:
          - exp_labels: {service: a, severity: ticket}
            exp_annotations: {summary: "a cannot reach Redis, so each replica limits by itself"}
      - {eval_time: 7m, alertname: RateLimitNotShared}
