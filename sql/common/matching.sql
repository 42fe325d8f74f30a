{# A WHERE clause for the rows whose columns hold the given value, or one of the given values. #}
{% for column, values in where.items() %}
{% if loop.first %}WHERE{% else %}AND{% endif %} {{ column | name }} IN ({{ values }})
{% endfor %}
