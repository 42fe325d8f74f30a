-- One row per listed table on which this PostgreSQL account has one of the privileges: its name, quoted.
SELECT FORMAT('%I.%I', s.nspname, t.relname) AS name
FROM pg_class AS t
JOIN pg_namespace AS s ON s.oid = t.relnamespace
WHERE (s.nspname, t.relname) IN (
{% for table in tables %}
    ({{ table.schema[-1] }}, {{ table.name }}){% if not loop.last %},{% endif +%}
{% endfor %}
)
  AND has_schema_privilege(s.oid, 'USAGE')
{% if privileges == "SELECT" %}
  AND has_any_column_privilege(t.oid, 'SELECT')
{% else %}
  AND has_table_privilege(t.oid, {{ privileges }}) AND t.relkind IN ('r', 'p')
{% endif %}
ORDER BY name
