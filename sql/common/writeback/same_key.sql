{# Whether row `s` of a table and arriving row `a` have the same key. #}
{% for column in key %}{% if not loop.first %} AND {% endif %}s.{{ column | name }} = a.{{ column | name }}{% endfor %}
