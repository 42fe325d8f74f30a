{# What stands before the colon of a concept code; empty without one. #}
{% macro prefix(code) %}
CASE WHEN POSITION(':' IN {{ code | name }}) > 0 THEN SUBSTRING({{ code | name }}, 1, POSITION(':' IN {{ code | name }}) - 1) ELSE '' END
{%- endmacro %}
