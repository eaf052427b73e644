-- The columns of the relation $1.
SELECT a.attname::text,
  CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.oid END,
  CASE t.typtype WHEN 'd' THEN t.typtypmod ELSE a.atttypmod END,
  coalesce((SELECT array_agg(enumlabel ORDER BY oid)::text FROM pg_enum WHERE enumtypid = t.oid), ''),
  CASE
    WHEN l.collname IS NOT NULL AND l.collname <> 'default' THEN l.collname IN ('C', 'POSIX', 'ucs_basic', 'C.utf8', 'pg_c_utf8')
    -- A text that is computed from other types has the collation of the database.
    ELSE d.provider = 'b' OR d.provider = 'c' AND d.datcollate IN ('C', 'POSIX', 'C.UTF-8', 'C.utf8')
  END,
  coalesce(l.collisdeterministic, true),
  coalesce(l.collname = 'default', true),
  EXISTS (SELECT FROM pg_index WHERE indrelid = a.attrelid AND indkey[0] = a.attnum AND indpred IS NULL)
    OR EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = a.attrelid AND partattrs[0] = a.attnum)
FROM pg_attribute a
  JOIN pg_type t ON t.oid = a.atttypid
  LEFT JOIN pg_collation l ON l.oid = a.attcollation
  CROSS JOIN (
    SELECT datcollate, coalesce(to_jsonb(d) ->> 'datlocprovider', 'c') AS provider FROM pg_database d WHERE datname = current_database()
  ) d
WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attnum
