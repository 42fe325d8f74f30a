-- Appends the rows that are listed.
INSERT INTO {{ table }} VALUES
{% for row in rows %}
    ({{ row }}){% if not loop.last %},
{% endif %}
{% endfor %}
