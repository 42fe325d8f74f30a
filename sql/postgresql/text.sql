{% macro or_empty(column) %}COALESCE({{ column | name }}, ''){% endmacro %}
{% macro as_spelled() %} COLLATE "C"{% endmacro %}
