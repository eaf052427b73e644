groups:
  - name: asapd
    rules:
      - alert: AsapdAnswerDiffered
        expr: increase(asapd_audits_total{result="different"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: An audit found an answer that differs from the upstream's
          description: The states were rebuilt. The log names the query. Old data may have changed upstream, or samples arrive later than lateness allows.
      - alert: AsapdFeedStalled
        expr: asapd_feed_lag_seconds > 120 or asapd_upstream_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: asapd cannot keep its states current
          description: Sealed ranges are still answered, and newer points are asked of the upstream.
      - alert: AsapdStatesFaulty
        expr: asapd_faulty_states > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Some states are evicted or cannot be fed
          description: Their queries go upstream. /asap/api/status gives the reason for each.
      - alert: AsapdCannotSave
        expr: increase(asapd_save_failures_total[10m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: asapd cannot write its data directory
          description: It goes on in memory, and will have more to backfill after a restart.
      - alert: AsapdRefusesRequests
        expr: increase(asapd_refused_requests_total{reason="concurrency"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: asapd has too many requests in flight
          description: The upstream is probably slow to answer what is forwarded.
