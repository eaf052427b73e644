groups:
  - name: asapd
    rules:
      # These two take asapd to be scraped as the job "asapd".
      - alert: AsapdDown
        expr: up{job="asapd"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: asapd does not answer
          description: Dashboards that use it have no data. Restart it, or point their data source at the upstream.
      - alert: AsapdNotScraped
        expr: absent(up{job="asapd"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No asapd is being scraped
          description: It is gone from service discovery, or its job has another name.
      - alert: AsapdReloadFailed
        expr: increase(asapd_reload_failures_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: asapd could not read a change to its workload
          description: The old queries stay in the plan. The log and the page name the file, or say why Grafana cannot be read.
      - alert: AsapdSkipsMoreQueries
        expr: asapd_skipped_queries > asapd_skipped_queries offset 30m
        labels: {severity: info}
        annotations:
          summary: asapd can no longer plan some queries
          description: A warning in the log names each of them.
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
