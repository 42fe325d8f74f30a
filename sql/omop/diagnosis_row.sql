-- One row per condition, and per row of another domain that may carry an ICD diagnosis.
{% from "common/diagnoses/dates.sql" import day with context %}
SELECT 'condition_occurrence' AS source_table, person_id, visit_occurrence_id AS visit_id,
       {{ day(["condition_start_date", "condition_start_datetime"]) }} AS coded_on,
       COALESCE(TRIM(condition_source_value), '') AS source_value,
       COALESCE(condition_source_concept_id, 0) AS source_concept_id,
       COALESCE(condition_concept_id, 0) AS concept_id,
       COALESCE(condition_status_source_value, '') AS status,
       COALESCE(condition_status_concept_id, 0) AS status_concept_id,
       CAST(0 AS BIGINT) AS value_concept_id
FROM {{ cdm.condition_occurrence }} AS c
{% for table, stem in [("observation", "observation"), ("procedure_occurrence", "procedure"), ("measurement", "measurement")] if has(table) %}
UNION ALL
SELECT {{ table }}, person_id, visit_occurrence_id,
       {{ day(["%s_date" | format(stem), "%s_datetime" | format(stem)]) }},
       COALESCE(TRIM({{ "%s_source_value" | format(stem) | name }}), ''),
       COALESCE({{ "%s_source_concept_id" | format(stem) | name }}, 0),
{% if table == "observation" %}
       COALESCE(observation_concept_id, 0), COALESCE(qualifier_source_value, ''), COALESCE(qualifier_concept_id, 0),
       COALESCE(value_as_concept_id, 0)
{% else %}
       0, '', 0, 0
{% endif %}
FROM {{ cdm[table] }} AS other
WHERE {{ "%s_source_concept_id" | format(stem) | name }} IN (
    SELECT concept_id FROM {{ cdm.concept }} AS icd WHERE vocabulary_id IN ({{ icd_vocabularies }})
)
{% if table == "measurement" %}
  AND value_as_number IS NULL
{% else %}
   -- Without a source concept, only a dotted code or one from the chapters on status and causes is taken for ICD.
   OR LTRIM({{ "%s_source_value" | format(stem) | name }}) LIKE '___.%'
   OR SUBSTRING(LTRIM({{ "%s_source_value" | format(stem) | name }}), 1, 1) IN ('E', 'V', 'W', 'X', 'Y', 'Z')
{% endif %}
{% endfor %}
