-- Fails, by way of a cast, if an arriving row's key has gone to another row since this script was written.
SELECT CAST(CASE WHEN COUNT(*) = 0 THEN '0' ELSE {{ "Out of date: a key in " ~ table.name | string ~ " was taken. Write the script again." }} END AS INTEGER) AS taken
FROM {{ table }} AS s JOIN {{ rows }} AS a ON {% include "common/writeback/same_key.sql" +%}
{% for column in columns %}
{% if loop.first %}WHERE{% else %}   OR{% endif %} CAST(s.{{ column.name | name }} AS {{ column.type }}) IS DISTINCT FROM a.{{ column.name | name }}
{%- if not loop.last +%}
{% endif %}
{% endfor %}
