{# A table with its declared column names and types, whatever is stored. What is absent reads as null or no rows. #}
(SELECT
{%- for column, stored, needs_cast in columns %}
 {% if stored is none %} CAST(NULL AS {{ column.type }})
 {%- elif needs_cast %} CAST({{ stored | name }} AS {{ column.type }})
 {%- else %} {{ stored | name }}
 {%- endif %} AS {{ column.name | name }}{% if not loop.last %},{% endif %}
{%- endfor %}
{% if table %} FROM {{ table }}{% else %} WHERE 1 = 0{% endif %})
