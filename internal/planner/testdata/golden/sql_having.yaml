# One query's HAVING must stay out of a state that others read.
queries:
  - name: all
    sql: SELECT country, sum(cents) FROM orders GROUP BY country
  - name: large
    sql: SELECT country, sum(cents) FROM orders GROUP BY country HAVING sum(cents) > 1000000
  - name: one
    sql: SELECT country, sum(cents) FROM orders GROUP BY country HAVING country = 'SE'
  - name: refunds
    sql: SELECT count(*) FILTER (WHERE status = 'refunded') FROM orders HAVING count(*) > 0
  - name: rows
    sql: SELECT * FROM orders WHERE customer_id = 7
