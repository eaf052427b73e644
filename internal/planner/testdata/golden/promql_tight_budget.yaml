# Not every state that would pay fits.
memory: 1MiB
queries:
  - name: by_service
    promql: sum by (service) (rate(requests_total[5m]))
    range: 6h
  - name: by_pod
    promql: sum by (pod, route) (rate(requests_total[5m]))
    range: 24h
    step: 30s
  - name: memory
    promql: sum by (namespace) (memory_bytes)
    range: 6h
