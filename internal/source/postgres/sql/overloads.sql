-- The names of the functions and operators that were added to the database and take built-in types.
-- TimescaleDB's are left out, since asapd gives those names their meaning.
SELECT ARRAY(
  SELECT p.proname::text FROM pg_proc p
  WHERE p.oid >= 16384 AND (p.pronargs = 0 OR p.proargtypes[0] < 16384) AND NOT EXISTS (
    SELECT FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid
    WHERE d.classid = 'pg_proc'::regclass AND d.objid = p.oid AND d.deptype = 'e' AND e.extname = 'timescaledb'
  )
  UNION
  SELECT oprname::text FROM pg_operator WHERE oid >= 16384 AND oprleft < 16384 AND oprright < 16384
)
