{# xxhash64 skips nulls, so their places are hashed too. #}
{% macro of_row(columns) %}
XXHASH64({{ columns | names }}{% for column in columns %}, {{ column | name }} IS NULL{% endfor %})
{%- endmacro %}
{% set of_texts = of_row %}
