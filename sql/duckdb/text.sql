{# DuckDB runs a function once per distinct text, but COALESCE once per row. #}
{% macro or_empty(column) %}CONCAT({{ column | name }}, ''){% endmacro %}
{% macro as_spelled() %} COLLATE "C"{% endmacro %}
