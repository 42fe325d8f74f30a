{# 64-bit hashes of columns. SQL has no standard for them, so most engines have this file in their own folder. #}

{# Of columns of any type, which may be null. #}
{% macro of_row(columns) %}HASH({{ columns | names }}){% endmacro %}

{# Of texts that are never null. It tells `g/L` from `G/L` even where the collation does not. #}
{% set of_texts = of_row %}
