-- One row per fact, under every modifier; once the diagnoses' prefixes are known, only those.
{% from "i2b2/prefix.sql" import prefix %}
SELECT 'observation_fact' AS source_table, patient_num AS person_id, encounter_num AS visit_id,
       CAST(start_date AS DATE) AS coded_on, COALESCE(concept_cd, '') AS source_value,
       CAST(0 AS BIGINT) AS source_concept_id, CAST(0 AS BIGINT) AS concept_id
FROM {{ cdm.observation_fact }} AS f
{% if prefixes is defined %}
WHERE {{ prefix("concept_cd") }} IN ({{ prefixes }})
{% endif %}
