-- The relation $1, and all that its rows come from. A view's definition is searched in its stored form,
-- which names every relation and function by its OID. Those below 16384 are built in.
WITH RECURSIVE reached (oid, policed) AS (
  SELECT $1::oid, true
  UNION
  SELECT below.* FROM reached r, LATERAL (
    SELECT inhrelid, false FROM pg_inherits WHERE inhparent = r.oid -- a child's policies do not apply through its parent
    UNION ALL
    SELECT m[1]::oid, true
    FROM pg_class v JOIN pg_rewrite w ON w.ev_class = v.oid AND w.rulename = '_RETURN', regexp_matches(w.ev_action::text, ':relid (\d+)', 'g') m
    WHERE v.oid = r.oid AND v.relkind = 'v'
  ) below
),
-- A transaction's rows are counted only after it has ended, perhaps long after. Its lock shows at once.
writers AS MATERIALIZED (
  SELECT relation, string_agg(virtualtransaction, ',' ORDER BY virtualtransaction) AS transactions
  FROM pg_locks WHERE locktype = 'relation' AND mode = 'RowExclusiveLock' GROUP BY relation
)
SELECT c.oid, format('%I.%I', n.nspname, c.relname),
  c.relkind IN ('r', 'm'),
  has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE') AND NOT c.relrowsecurity,
  coalesce(CASE WHEN c.relispartition THEN pg_get_partition_constraintdef(c.oid) END, 'true'),
  n.nspname LIKE '\_timescaledb%' OR c.relkind IN ('r', 'm') AND c.relam <> (SELECT oid FROM pg_am WHERE amname = 'heap'),
  c.reltuples::float8,
  CASE WHEN pg_is_in_recovery() OR NOT current_setting('track_counts')::bool THEN '' ELSE concat_ws(' ',
    c.relfilenode, pg_stat_get_tuples_inserted(c.oid), pg_stat_get_tuples_updated(c.oid), pg_stat_get_tuples_deleted(c.oid),
    pg_stat_get_db_stat_reset_time((SELECT oid FROM pg_database WHERE datname = current_database())), pg_postmaster_start_time(), writers.transactions
  ) END,
  coalesce(md5(w.rule), ''),
  CASE
    WHEN c.oid < 16384 OR n.nspname = 'information_schema' THEN 'is a part of the catalog'
    WHEN c.relkind NOT IN ('r', 'm', 'p', 'v') THEN 'is no table or view of this server'
    WHEN c.relrowsecurity AND r.policed THEN 'has row-level security'
    WHEN w.rule ~ '\{(SQLVALUEFUNCTION|TABLESAMPLECLAUSE|NEXTVALUEEXPR|XMLEXPR|JSON[A-Z]*|ROWCOMPAREEXPR) |:limit(Count|Offset) \{|:hasDistinctOn true'
      OR EXISTS ( -- a function that is not immutable, or whose body can be replaced
        SELECT FROM regexp_matches(w.rule, ':(?:funcid|opfuncid|aggfnoid|winfnoid) (\d+)', 'g') m JOIN pg_proc p ON p.oid = m[1]::oid
        WHERE p.provolatile <> 'i' OR p.oid >= 16384 AND p.prolang <> (SELECT oid FROM pg_language WHERE lanname = 'c')
      )
      OR EXISTS ( -- a cast by way of text, unless it gives a boolean, a number or JSON
        SELECT FROM regexp_matches(w.rule, ':resulttype (\d+) :resultcollid \d+ :coerceformat', 'g') m
        WHERE m[1]::oid::regtype <> ALL ('{bool,int2,int4,int8,float4,float8,numeric,jsonb}'::regtype[])
      )
      THEN 'is a view whose rows may depend on the session, the clock or chance'
    ELSE ''
  END
FROM (SELECT oid, bool_or(policed) AS policed FROM reached GROUP BY oid) r
  JOIN pg_class c ON c.oid = r.oid
  JOIN pg_namespace n ON n.oid = c.relnamespace
  LEFT JOIN writers ON writers.relation = c.oid
  LEFT JOIN LATERAL (SELECT ev_action::text AS rule FROM pg_rewrite WHERE ev_class = c.oid AND rulename = '_RETURN' AND c.relkind = 'v') w ON true
ORDER BY c.oid
