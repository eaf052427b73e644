-- Run by psql against both asapd and PostgreSQL, which must print the same.
\set VERBOSITY sqlstate
\d e
\d+ e
\d+ trace.span
\dt
\dt trace.*
\dv+
\dm+
\di+
\ds+
\dE
\df+
\da
\dT+
\dD
\dp
\ddp
\dx nothing
\dy
\des
\dRp
\dRs
\dO
\do
\dc
\dl
\dX
\deu
\dF nothing
\dC nothing
\dn trace
\dn+ trace
\d nothing

-- Their sizes and privileges differ, so only an error would show.
\o /dev/null
\d+
\dt+
\l+
\du+
\db+
\dn+
\d pg_class
\o

\copy e TO STDOUT
\copy e (n, route) TO STDOUT WITH CSV HEADER
\copy trace.span TO STDOUT (FORMAT csv, DELIMITER ';', NULL 'none', FORCE_QUOTE (route))
\copy (SELECT E'a\tb\\\n"c",', '', NULL, '\.' AS "x,y") TO STDOUT (HEADER)
\copy (SELECT E'a\tb\\\n"c",', '', NULL, '\.' AS "x,y") TO STDOUT (FORMAT csv, HEADER, ESCAPE '\')
COPY (SELECT 1) TO STDOUT (FORMAT xml);
COPY (SELECT 1) TO STDOUT (DELIMITER 'ab');
COPY nothing TO STDOUT;

DECLARE early CURSOR FOR SELECT 1;
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT n FROM e ORDER BY n;
DECLARE kept CURSOR WITH HOLD FOR SELECT n FROM e ORDER BY n;
FETCH 2 FROM c;
FETCH 0 c;
FETCH ALL c;
FETCH PRIOR c;
MOVE BACKWARD ALL c;
FETCH LAST c;
FETCH RELATIVE -2 c;
FETCH ABSOLUTE 9 c;
FETCH BACKWARD 2 c;
SAVEPOINT s;
SET TimeZone = 'Asia/Tokyo';
FETCH nothing;
SELECT 1;
ROLLBACK TO s;
SHOW TimeZone \gset
RELEASE s;
FETCH kept;
COMMIT;
FETCH c;
FETCH kept;
SELECT pg_advisory_unlock_all(); CLOSE ALL; UNLISTEN *; RESET ALL;
FETCH kept;
\set FETCH_COUNT 2
SELECT n FROM e ORDER BY n;
\unset FETCH_COUNT
SELECT set_config('application_name', 'report', false);
SELECT current_setting('application' || '_name'), current_setting('no.such', true);
SELECT current_setting('nothing');

SELECT 'e'::regclass, 'trace.span'::regclass::text, 'int8'::regtype, 'bigint[]'::regtype::oid, to_regclass('nothing'), 'public'::regnamespace::oid;
SELECT pg_size_pretty(n) FROM unnest(ARRAY[0, 10239, 10240, 10485247, 10485248, -20000, 123456789012345678]) n;
SELECT format('%I.%I = %L, %L', 'a', 'B c', 'it''s', NULL), jsonb_build_object('a', 1, 'b', 'x"', 'c', NULL, 'd', true) ->> 'b';
SELECT unnest(ARRAY[7, 8, 9]), generate_subscripts(ARRAY['a', 'b'], 1);
SELECT (pair).x, (pair).n FROM (SELECT information_schema._pg_expandarray(ARRAY[7, 8]) AS pair) pairs;
WITH RECURSIVE r(i) AS (SELECT n FROM e UNION ALL SELECT i + 1 FROM r WHERE i < 5) SELECT count(*), sum(i) FROM r;

-- What Metabase asks when it syncs a database.
WITH table_privileges AS (
  SELECT NULL AS role, t.schemaname AS schema, t.objectname AS table,
    pg_catalog.has_any_column_privilege(current_user, '"' || replace(t.schemaname, '"', '""') || '"."' || replace(t.objectname, '"', '""') || '"', 'select') AS select,
    pg_catalog.has_table_privilege(current_user, '"' || t.schemaname || '"."' || t.objectname || '"', 'delete') AS delete
  FROM (SELECT schemaname, tablename AS objectname FROM pg_catalog.pg_tables
    UNION SELECT schemaname, viewname FROM pg_catalog.pg_views
    UNION SELECT schemaname, matviewname FROM pg_catalog.pg_matviews) t
  WHERE t.schemaname !~ '^pg_' AND t.schemaname <> 'information_schema' AND pg_catalog.has_schema_privilege(current_user, t.schemaname, 'usage'))
SELECT t.schema, t.table, t.select FROM table_privileges t ORDER BY 1, 2;

SELECT n.nspname, c.relname, CASE c.relkind WHEN 'r' THEN 'TABLE' WHEN 'v' THEN 'VIEW' END AS type, d.description, stat.n_live_tup >= 0 AS counted
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON c.relnamespace = n.oid
LEFT JOIN pg_catalog.pg_description d ON c.oid = d.objoid AND d.objsubid = 0 AND d.classoid = 'pg_class'::regclass
LEFT JOIN pg_stat_user_tables stat ON n.nspname = stat.schemaname AND c.relname = stat.relname
WHERE n.nspname !~ '^pg_' AND n.nspname <> 'information_schema' AND c.relkind IN ('r', 'p', 'v', 'f', 'm') ORDER BY 1, 2;

SELECT c.table_name, c.column_name, c.udt_schema, c.udt_name, c.ordinal_position - 1 AS position, pk.column_name IS NOT NULL AS is_key,
  col_description(CAST(CAST(format('%I.%I', CAST(c.table_schema AS text), CAST(c.table_name AS text)) AS regclass) AS oid), c.ordinal_position),
  (column_default IS NULL OR lower(column_default) = 'null') AND is_nullable = 'NO' AS required, is_identity, is_generated, numeric_precision, datetime_precision
FROM information_schema.columns c
LEFT JOIN (SELECT tc.table_schema, tc.table_name, kc.column_name FROM information_schema.table_constraints tc
  JOIN information_schema.key_column_usage kc ON tc.constraint_name = kc.constraint_name AND tc.table_schema = kc.table_schema
  WHERE tc.constraint_type = 'PRIMARY KEY') pk ON c.table_schema = pk.table_schema AND c.table_name = pk.table_name AND c.column_name = pk.column_name
WHERE c.table_schema !~ '^information_schema|catalog_history|pg_' ORDER BY 1, 5;

SELECT fk_ns.nspname, fk_table.relname, fk_column.attname FROM pg_constraint c
JOIN pg_class fk_table ON c.conrelid = fk_table.oid JOIN pg_namespace fk_ns ON c.connamespace = fk_ns.oid
JOIN pg_attribute fk_column ON c.conrelid = fk_column.attrelid
WHERE c.contype = 'f'::char AND fk_column.attnum = ANY (c.conkey);

SELECT nspname, typname FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace WHERE t.oid IN (SELECT DISTINCT enumtypid FROM pg_enum e);
