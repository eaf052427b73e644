# Both languages draw on one budget.
memory: 16MiB
queries:
  - name: requests
    promql: sum by (service) (rate(requests_total[5m]))
    range: 24h
  - name: memory_now
    promql: sum by (namespace) (memory_bytes)
    range: 0
    every: 1s
  - name: revenue
    sql: SELECT country, sum(cents) FROM orders GROUP BY country
  - name: by_customer
    sql: SELECT customer_id, sum(cents) FROM orders GROUP BY customer_id ORDER BY 2 DESC LIMIT 10
