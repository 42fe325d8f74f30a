{# A results table of an older format, with the columns that were added since. #}
(SELECT
{%- for column in columns %}
 {% if column.name in added %} CAST({{ added[column.name] }} AS {{ column.type }}) AS
 {%- endif %} {{ column.name | name }}{% if not loop.last %},{% endif %}
{%- endfor %} FROM {{ table }})
