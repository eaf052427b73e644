# Planned for an upstream that must compute every state itself.
queries:
  - name: by_service
    promql: sum by (service) (rate(requests_total[5m]))
    range: 6h
  - name: busiest
    promql: topk(3, sum by (service) (rate(requests_total[5m])))
    range: 6h
  - name: by_node
    promql: sum by (node) (memory_bytes * on (pod) group_left (node) pod_info)
  - name: now
    promql: sum(memory_bytes)
    range: 0
