# Queries that differ in selection and grouping can read one state.
queries:
  - name: by_service
    promql: sum by (service) (rate(requests_total[5m]))
  - name: errors
    promql: sum by (service) (rate(requests_total{status="500"}[5m]))
  - name: total
    promql: sum(rate(requests_total[5m]))
  - name: mean_memory
    promql: avg by (namespace) (memory_bytes)
  - name: by_node
    promql: sum by (node) (memory_bytes * on (pod) group_left (node) pod_info)
  - name: raw
    promql: pod_info
