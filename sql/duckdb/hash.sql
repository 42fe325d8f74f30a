{# DuckDB's own hash is unsigned. #}
{% macro of_row(columns) %}CAST(HASH({{ columns | names }}) >> 1 AS BIGINT){% endmacro %}
{% set of_texts = of_row %}
