# Aggregates over a join with a small table.
queries:
  - name: by_category
    sql: SELECT category, sum(cents) FROM orders JOIN products ON id = product_id GROUP BY category
  - name: books
    sql: SELECT country, count(*) FROM orders JOIN products ON id = product_id WHERE category = 'books' GROUP BY country
  - name: by_product
    sql: SELECT product_id, sum(cents) FROM orders GROUP BY product_id
