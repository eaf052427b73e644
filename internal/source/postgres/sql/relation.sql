-- The relation that the name $2 stands for, in the schema $1, or else on the search path $3.
SELECT c.oid, format('%I.%I', n.nspname, c.relname), c.relkind = 'v',
  CASE
    WHEN current_setting('server_version_num')::int < 140000 THEN 'PostgreSQL is older than version 14'
    WHEN current_setting('server_encoding') <> 'UTF8' THEN 'the encoding of the database is not UTF8'
    WHEN NOT has_table_privilege(c.oid, 'SELECT') OR NOT has_schema_privilege(n.oid, 'USAGE') THEN 'the role may not read all of it'
    -- The SQL frontend does not tell t from public.t.
    WHEN $1 = '' AND n.nspname <> 'public' AND EXISTS (
      SELECT FROM pg_class o JOIN pg_namespace p ON p.oid = o.relnamespace WHERE o.relname = c.relname AND p.nspname = 'public'
    ) THEN 'it hides a table of the same name in the schema public'
    ELSE ''
  END
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relname = $2::text::name AND (n.nspname = $1::text::name OR $1 = '' AND n.nspname = ANY ($3::text::name[]))
ORDER BY array_position($3::text::name[], n.nspname)
LIMIT 1
