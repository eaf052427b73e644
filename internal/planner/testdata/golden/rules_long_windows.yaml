groups:
  - name: availability
    interval: 1m
    rules:
      - record: service:requests:increase30d
        expr: sum by (service) (increase(requests_total[30d]))
      - record: service:errors:ratio6h
        expr: sum by (service) (rate(requests_total{status="500"}[6h])) / sum by (service) (rate(requests_total[6h]))
      - alert: MemoryPeak
        expr: max by (service) (max_over_time(memory_bytes[1d])) > 1e9
