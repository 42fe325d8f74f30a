{% from "common/hash.sql" import of_row, of_texts with context %}

{# A number for each source, code and unit: engines sort and group it several times as fast as three texts. #}
{# Without `issuers`, the source is empty or a part of the code. #}
{% macro test_key() %}{{ of_texts(["code", "unit", "source"] if issuers else ["code", "unit"]) }}{% endmacro %}

{# The text, or '' for null. DuckDB runs a function once per distinct text, but COALESCE once per row. #}
{% macro or_empty(column) %}{% if engine == "duckdb" %}CONCAT{% else %}COALESCE{% endif %}({{ column | name }}, ''){% endmacro %}

{# After a text, so that `g/L` is not `G/L` even if its column ignores case. #}
{% macro as_spelled() %}{% if engine in ("duckdb", "postgresql") %} COLLATE "C"{% endif %}{% endmacro %}

{# Not censored, finite, and no stand-in for "none", such as 9999999 or -999. #}
{% macro is_exact() %}
{# For `= 0`, PostgreSQL would expect one row in 200. #}
(is_censored <> 1 AND (
    (value > -999 AND value < 99999)
    OR (ABS(value) < 1e30 AND value NOT IN (-999, -9999)
        AND FLOOR(ABS(value)) NOT IN (99999, 999999, 9999999, 99999999, 999999999, 9999999999))
))
{%- endmacro %}

{# Neither null, blank nor `@`, which is i2b2's null. A text that starts with a letter is spared the trimming. #}
{% macro is_given(column) %}
({{ column | name }}{{ as_spelled() }} >= 'A' OR TRIM({{ column | name }}){{ as_spelled() }} NOT IN ('', '@'))
{%- endmacro %}

{# Text columns for a SELECT, and for its GROUP BY. Where texts keep their collation, their hash tells spellings apart. #}
{% macro spelled_columns(columns) %}
{% for column in columns %}{{ column | name }}{{ as_spelled() }} AS {{ column | name }}{% if not loop.last %}, {% endif %}{% endfor %}
{% endmacro %}
{% macro grouped_as_spelled(columns) %}
{% for column in columns %}{{ column | name }}{{ as_spelled() }}{% if not loop.last %}, {% endif %}{% endfor %}
{% if not as_spelled() %}, {{ of_row(columns) }}{% endif %}
{% endmacro %}
