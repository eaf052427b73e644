# At 1%, many quantiles of the same series can share a sketch.
accuracy: 1%
queries:
  - {name: p10, every: 5m, promql: 'quantile by (namespace) (0.10, connection_age_seconds)'}
  - {name: p25, every: 5m, promql: 'quantile by (namespace) (0.25, connection_age_seconds)'}
  - {name: p50, every: 5m, promql: 'quantile by (namespace) (0.50, connection_age_seconds)'}
  - {name: p75, every: 5m, promql: 'quantile by (namespace) (0.75, connection_age_seconds)'}
  - {name: p90, every: 5m, promql: 'quantile by (namespace) (0.90, connection_age_seconds)'}
  - {name: p95, every: 5m, promql: 'quantile by (namespace) (0.95, connection_age_seconds)'}
  - {name: p99, every: 5m, promql: 'quantile by (namespace) (0.99, connection_age_seconds)'}
  - {name: overall, every: 5m, promql: 'quantile(0.99, connection_age_seconds)'}
