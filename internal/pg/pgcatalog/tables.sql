-- Writes tables.txt from an empty database of PostgreSQL 15: psql -XAt -f tables.sql > tables.txt
-- Each line has a table's identifier and name, then each column as name:type, with ! if it is never NULL.
SELECT c.oid || ' ' || c.oid::regclass || ' ' || string_agg(
	attname || ':' || coalesce(base.typname, t.typname) || CASE WHEN attnotnull THEN '!' ELSE '' END, ' ' ORDER BY attnum)
FROM pg_class c
JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
JOIN pg_type t ON t.oid = atttypid
LEFT JOIN pg_type base ON base.oid = t.typbasetype
WHERE relnamespace = 'pg_catalog'::regnamespace AND relname IN (
		'pg_aggregate', 'pg_am', 'pg_attrdef', 'pg_attribute', 'pg_auth_members', 'pg_class', 'pg_collation', 'pg_constraint',
		'pg_database', 'pg_db_role_setting', 'pg_default_acl', 'pg_depend', 'pg_description', 'pg_enum', 'pg_event_trigger',
		'pg_extension', 'pg_foreign_data_wrapper', 'pg_foreign_server', 'pg_foreign_table', 'pg_index', 'pg_indexes', 'pg_inherits',
		'pg_language', 'pg_matviews', 'pg_namespace', 'pg_opclass', 'pg_partitioned_table', 'pg_policy', 'pg_prepared_xacts', 'pg_proc',
		'pg_publication', 'pg_publication_namespace', 'pg_publication_rel', 'pg_range', 'pg_rewrite', 'pg_roles', 'pg_sequence',
		'pg_sequences', 'pg_settings', 'pg_shdescription', 'pg_stat_user_tables', 'pg_statistic_ext', 'pg_tables', 'pg_tablespace',
		'pg_trigger', 'pg_type', 'pg_user', 'pg_views',
		'pg_cast', 'pg_conversion', 'pg_largeobject_metadata', 'pg_operator', 'pg_subscription', 'pg_ts_config', 'pg_user_mappings')
	OR relnamespace = 'information_schema'::regnamespace AND relname IN (
		'columns', 'constraint_column_usage', 'key_column_usage', 'referential_constraints', 'routines', 'schemata', 'sequences',
		'table_constraints', 'tables', 'views')
GROUP BY c.oid
ORDER BY c.oid::regclass::text;
