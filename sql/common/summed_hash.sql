{% from "common/hash.sql" import of_row %}

{# Changes when any row of a group does. Each term is small enough for the sum of two billion to fit. #}
{% macro checksum(columns) %}CAST(SUM({{ of_row(columns) }} % 4294967291) AS BIGINT){% endmacro %}
