-- One row: 1 if the schema exists.
SELECT COUNT(*) AS n
FROM {% for catalog in within %}{{ catalog | name }}.{% endfor %}information_schema.schemata
WHERE schema_name = {{ schema[-1] }}
{% if schema | length > 1 %}
  AND catalog_name = {{ schema[0] }}
{% endif %}
