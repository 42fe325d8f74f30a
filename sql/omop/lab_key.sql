{# What identifies the local test of measurement `m`, whose source concept is joined as `issuer`. #}
{% macro source() %}COALESCE(NULLIF(NULLIF(issuer.vocabulary_id, 'None'), 'omop-gram'), ''){% endmacro %}
{% macro code() %}m.measurement_source_value{% endmacro %}
{% macro unit() %}COALESCE(m.unit_source_value, ''){% endmacro %}
