-- An empty table, unless it is there.
CREATE TABLE IF NOT EXISTS {{ table }} (
    {%+ for column in columns %}{{ column.name | name }} {{ column.type }}{% if not loop.last %}, {% endif %}{% endfor +%}
)
