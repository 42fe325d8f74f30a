{# One row per unmapped measurement that has a mapping, with what it holds now. #}
{% import "omop/lab_key.sql" as key %}
{% from "common/writeback/mapping.sql" import mapped %}
(
SELECT
    {{ step }} AS step, m.measurement_id, m.measurement_concept_id AS concept_id,
    m.measurement_source_concept_id AS source_concept_id, {{ key.code() }} AS code, {{ key.unit() }} AS unit
FROM {% include "omop/writeback/mapped_rows.sql" %}
WHERE COALESCE(m.measurement_concept_id, 0) = 0 AND {{ mapped("concept_id") }} IS NOT NULL
)
