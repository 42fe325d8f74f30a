-- The rows of a vocabulary table that are about a local concept.
SELECT * FROM {{ rows }} AS r
WHERE {% for column in id_columns %}{% if not loop.first %} OR {% endif %}{{ column | name }} BETWEEN {{ lowest }} AND {{ highest }}{% endfor %}
