# Each service has the same series under its own prefix, so these match on the suffix.
groups:
  - name: breakwater
    rules:
      # A stopped container leaves DNS, and then has no `up` series at all.
      - alert: ServiceDown
        expr: |
          max by (service) (up) == 0
          or absent(up{service="gateway"})
          or absent(up{service="tax-service"})
          or absent(up{service="tax-service-prod"})
          or absent(up{service="joke-service"})
          or absent(up{service="target-finder"})
          or absent(up{service="target-router"})
          or absent(up{service="account-service"})
          or absent(up{service="bank-rates"})
          or absent(up{service="fund-transfer"})
        for: 1m
        labels: {severity: page}
        annotations: {summary: "No replica of {{ $labels.service }} answers"}

      # Half-open counts too: a breaker whose probes keep failing is open only part of the time.
      # One that has not been open lately is only waiting for calls.
      - alert: BreakerNotClosed
        expr: |
          max by (service, name) ({__name__=~".+_circuit_breaker_state"}) > 1
          and max by (service, name) (max_over_time({__name__=~".+_circuit_breaker_state"}[5m])) == 3
        for: 1m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.service }} cannot rely on {{ $labels.name }}"}

      # Its siblings serve its requests, so no error rate shows that a replica is out.
      - alert: ReplicaAvoided
        expr: max by (service, name) (gateway_replica_avoided) == 1
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "The gateway avoids {{ $labels.name }}"}

      - alert: ManyErrors
        expr: |
          sum by (service) (rate({__name__=~".+_http_requests_total", status=~"5..", endpoint!~"/health/.*|/metrics"}[5m]))
          / sum by (service) (rate({__name__=~".+_http_requests_total", endpoint!~"/health/.*|/metrics"}[5m]))
          > 0.05
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.service }} fails {{ $value | humanizePercentage }} of requests"}

      - alert: SlowAnswers
        expr: |
          histogram_quantile(0.99, sum by (service, le) (
            rate({__name__=~".+_http_request_duration_seconds_bucket", endpoint!~"/health/.*|/metrics"}[5m])
          )) > 2
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "One answer in a hundred from {{ $labels.service }} takes over 2 s"}

      - alert: RateLimitNotShared
        expr: sum by (service) (rate({__name__=~".+_rate_limit_fallbacks_total"}[1m])) > 0
        for: 2m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.service }} cannot reach Redis, so each replica limits by itself"}
