-- A table of a query's rows, temporary if it has no schema.
CREATE {% if not table.schema %}TEMPORARY {% endif %}TABLE {{ table }} AS
{{ query }}
