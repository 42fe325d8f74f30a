-- PostgreSQL's bulk way out: a query's rows in the declared types.
COPY (
    SELECT {% for column in columns %}CAST({{ column.name | name }} AS {{ column.type }}){% if not loop.last %}, {% endif %}{% endfor +%}
    FROM (
{{ query }}
    ) AS leaving
) TO STDOUT (FORMAT CSV)
