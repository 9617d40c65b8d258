# Each service has the same series under its own prefix, so these match on the suffix.
groups:
  - name: breakwater
    rules:
      # A stopped container leaves DNS, and then has no `up` series at all.
      - alert: ServiceDown
        expr: |
          max by (service) (up) == 0
          or (group by (service) (last_over_time(up[1h])) unless group by (service) (up))
        for: 1m
        labels: {severity: page}
        annotations: {summary: "No replica of {{ $labels.service }} answers"}

      # Half-open counts too: a breaker whose probes keep failing is open only part of the time.
      - alert: BreakerNotClosed
        expr: max by (service, name) ({__name__=~".+_circuit_breaker_state"}) > 1
        for: 1m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.service }} cannot rely on {{ $labels.name }}"}

      - alert: ManyErrors
        expr: |
          sum by (service) (rate({__name__=~".+_http_requests_total", status=~"5.."}[5m]))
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
