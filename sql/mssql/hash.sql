{# The first eight bytes of a digest of the stored bytes, which no collation affects. #}
{% macro of_row(columns) %}
CAST(CAST(HASHBYTES('SHA2_256',
{% for column in columns %}
    {%+ if not loop.first %}|| CAST('|' AS BYTEA) || {% endif %}COALESCE(CAST({{ column | name }} AS BYTEA), CAST('' AS BYTEA))
{% endfor %}
) AS BINARY(8)) AS BIGINT)
{%- endmacro %}
{% set of_texts = of_row %}
