{# Measurement `m`, joined to its mapping. #}
{% import "omop/lab_key.sql" as key %}
{% from "common/writeback/mapping.sql" import joined %}
{{ facts }} AS m
LEFT JOIN {{ concept }} AS issuer ON issuer.concept_id = m.measurement_source_concept_id AND issuer.concept_id <> 0
{{ joined(mapping, key.source(), key.code(), key.unit()) }}
