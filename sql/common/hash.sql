{# 64-bit hashes of columns, for which SQL has no standard. #}

{# Of texts that are never null. On SQL Server it tells `g/L` from `G/L` even where the collation does not. #}
{% macro of_texts(columns) %}
{% if engine == "postgresql" %}
{% for column in columns %}hashtextextended({{ column | name }}, {% endfor %}0{% for column in columns %}){% endfor %}
{% else %}
{{ of_row(columns) }}
{%- endif %}
{% endmacro %}

{% macro of_row(columns) %}
{% if engine == "postgresql" %}
hash_record_extended(ROW({{ columns | names }}), 0)
{%- elif engine in ("spark", "databricks") %}
{# xxhash64 skips nulls, so their places are hashed too. #}
XXHASH64({{ columns | names }}{% for column in columns %}, {{ column | name }} IS NULL{% endfor %})
{%- elif engine == "mssql" %}
CAST(CAST(HASHBYTES('SHA2_256',
{% for column in columns %}
    {%+ if not loop.first %}|| CAST('|' AS BYTEA) || {% endif %}COALESCE(CAST({{ column | name }} AS BYTEA), CAST('' AS BYTEA))
{% endfor %}
) AS BINARY(8)) AS BIGINT)
{%- elif engine == "duckdb" %}
CAST(HASH({{ columns | names }}) >> 1 AS BIGINT)
{%- else %}
HASH({{ columns | names }})
{%- endif %}
{% endmacro %}

{# Changes when any row of a group does. Each term is small enough for the sum of two billion to fit. #}
{% macro checksum(columns) %}
CAST(SUM({{ of_row(columns) }} % 4294967291) AS BIGINT)
{%- endmacro %}
