# At 1%, quantiles and distinct counts are held as sketches.
accuracy: 1%
queries:
  - name: p99
    sql: SELECT country, percentile_cont(0.99) WITHIN GROUP (ORDER BY seconds) FROM orders GROUP BY country
  - name: median
    sql: SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds) FROM orders
  - name: customers
    sql: SELECT status, count(DISTINCT customer_id) FROM orders GROUP BY status
