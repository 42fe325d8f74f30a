{% set word %}BIGINT{% endset %}
{% include "common/labs/distinct_bits.sql" %}
