-- One row per table that a PostgreSQL view is bound to, under the name that the table has now.
SELECT DISTINCT s.nspname AS table_schema, t.relname AS table_name
FROM pg_rewrite AS r
JOIN pg_depend AS d ON d.classid = CAST('pg_rewrite' AS regclass) AND d.objid = r.oid
JOIN pg_class AS t ON d.refclassid = CAST('pg_class' AS regclass) AND t.oid = d.refobjid AND t.oid <> r.ev_class
JOIN pg_namespace AS s ON s.oid = t.relnamespace
WHERE r.ev_class = to_regclass({{ view }})
