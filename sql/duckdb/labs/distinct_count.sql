{% set word %}UBIGINT{% endset %}
{% include "common/labs/distinct_bits.sql" %}
