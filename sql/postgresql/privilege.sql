-- One row: 1 if this PostgreSQL account has the privilege.
SELECT CASE WHEN
{% if privilege == "CREATE" %}
    COALESCE(
        (SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = {{ table.schema[-1] }}),
        has_database_privilege(current_database(), 'CREATE')
    )
{% else %}
    (
        SELECT has_schema_privilege(s.oid, 'USAGE') AND has_table_privilege(t.oid, {{ privilege }})
        FROM pg_class AS t JOIN pg_namespace AS s ON s.oid = t.relnamespace
        WHERE s.nspname = {{ table.schema[-1] }} AND t.relname = {{ table.name }}
    )
{% endif %}
THEN 1 ELSE 0 END AS n
