-- An empty table, temporary if it has no schema.
CREATE {% if not table.schema %}TEMPORARY {% endif %}TABLE {{ table }} (
{% for column in columns %}
    {{ column.name | name }} {{ column.type }}{% if not loop.last %},{% endif +%}
{% endfor %}
)
