-- One row per column of the tables and views in a schema.
SELECT table_schema, table_name, column_name, data_type
FROM {% for catalog in within %}{{ catalog | name }}.{% endfor %}information_schema.columns
WHERE LOWER(table_schema) = LOWER({{ schema[-1] }})
{% if schema | length > 1 %}
  AND LOWER(table_catalog) = LOWER({{ schema[0] }})
{% endif %}
ORDER BY table_name, ordinal_position
