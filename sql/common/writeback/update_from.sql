-- Gives each row the values of the arriving row with the same key.
UPDATE {{ table }} AS s
SET {% for column in columns %}{{ column | name }} = a.{{ column | name }}{% if not loop.last %}, {% endif %}{% endfor +%}
FROM {{ rows }} AS a
WHERE {% include "common/writeback/same_key.sql" %}
