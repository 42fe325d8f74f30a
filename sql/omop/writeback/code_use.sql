-- One row per source, code, unit and source concept of the lab results.
{% import "omop/lab_key.sql" as key %}
SELECT
    {{ key.source() }} AS source, {{ key.code() }} AS code, {{ key.unit() }} AS unit,
    m.measurement_source_concept_id AS source_concept_id, m.n_rows, m.n_unmapped
FROM (
    SELECT measurement_source_value, unit_source_value, measurement_source_concept_id,
           COUNT(*) AS n_rows, SUM(CASE WHEN measurement_concept_id <> 0 THEN 0 ELSE 1 END) AS n_unmapped
    FROM {{ cdm.measurement }} AS m
    WHERE measurement_source_value <> ''
    GROUP BY measurement_source_value, unit_source_value, measurement_source_concept_id
) AS m
LEFT JOIN {{ cdm.concept }} AS issuer ON issuer.concept_id = m.measurement_source_concept_id AND issuer.concept_id <> 0
