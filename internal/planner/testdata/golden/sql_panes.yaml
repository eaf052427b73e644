# Time ranges that move are answered from buckets of time.
queries:
  - name: last_hour
    sql: SELECT country, count(*) FROM orders WHERE ts >= now() - interval '1 hour' GROUP BY country
  - name: hourly
    sql: SELECT date_trunc('hour', ts), sum(cents) FROM orders WHERE ts >= now() - interval '1 day' GROUP BY 1
  - name: last_week
    sql: SELECT avg(cents) FROM orders WHERE ts >= now() - interval '7 days' AND country = 'SE'
