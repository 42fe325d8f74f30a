-- One row per table that this PostgreSQL transaction has locked, and whose file is newer than its snapshot.
{# pg_class is read as of the snapshot, while the functions tell the present. Lower ids are the system's own. #}
SELECT CAST(CAST(held.relation AS REGCLASS) AS TEXT) AS name
FROM pg_locks AS held
WHERE held.pid = pg_backend_pid()
  AND held.relation >= 16384
  AND pg_get_indexdef(held.relation) IS NULL
  AND pg_relation_filenode(held.relation)
      <> COALESCE((SELECT seen.relfilenode FROM pg_class AS seen WHERE seen.oid = held.relation), 0)
ORDER BY name
