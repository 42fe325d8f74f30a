-- One row per lab result. `value` has its stored type, which may be NUMERIC: cast it before calculating.
{% import "omop/lab_key.sql" as key %}
{% from "common/labs/rules.sql" import as_spelled, or_empty with context %}
SELECT
    {% if issuers %}{{ key.source() }}{% else %}CAST('' AS VARCHAR){% endif %} AS source,
    {{ key.code() }}{{ as_spelled() }} AS code,
    {{ or_empty("unit_source_value") }}{{ as_spelled() }} AS unit,
    m.measurement_concept_id AS concept_id,
    m.person_id,
    m.visit_occurrence_id AS visit_id,
    m.measurement_date AS taken_on,
    m.measurement_datetime AS taken_at,
    m.value_as_number AS value,
    CASE WHEN m.value_as_number IS NOT NULL
         THEN CASE WHEN COALESCE(m.operator_concept_id, 0) IN (0, 4172703) THEN 0 ELSE 1 END  -- 4172703 is '='
         WHEN SUBSTRING(LTRIM(m.value_source_value), 1, 1) IN ('<', '>') THEN 1
         ELSE 0 END AS is_censored,
    CASE WHEN m.value_as_concept_id <> 0 OR m.value_source_value <> '' THEN 1 ELSE 0 END AS has_text,
    CASE WHEN m.value_as_number < m.range_low THEN 1 ELSE 0 END AS is_below,
    CASE WHEN m.value_as_number > m.range_high THEN 1 ELSE 0 END AS is_above,
    m.range_low,
    m.range_high
FROM {{ cdm.measurement }} AS m
{% if issuers %}
LEFT JOIN {{ cdm.concept }} AS issuer
    ON issuer.concept_id = m.measurement_source_concept_id AND issuer.vocabulary_id IN ({{ issuers }})
{% endif %}
