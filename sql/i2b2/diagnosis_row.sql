-- One row per fact, under every modifier; once the diagnoses' prefixes are known, only those.
{% from "i2b2/prefix.sql" import prefix %}
{% from "common/diagnoses/dates.sql" import day with context %}
{% set doubted = modifiers is defined and modifiers %}
SELECT 'observation_fact' AS source_table, patient_num AS person_id, encounter_num AS visit_id,
       {{ day(["start_date"]) }} AS coded_on, COALESCE(concept_cd, '') AS source_value,
       CAST(0 AS BIGINT) AS source_concept_id, CAST(0 AS BIGINT) AS concept_id,
       {% if doubted %}
       -- What one modifier says holds for all the rows of its fact.
       COALESCE(MAX(CASE
           {% for code, value, reason in modifiers %}
           WHEN COALESCE(modifier_cd, '@') = {{ code }} AND COALESCE(tval_char, '') = {{ value }} THEN {{ reason }}
           {% endfor %}
       END) OVER (PARTITION BY patient_num, encounter_num, concept_cd, start_date, provider_id, instance_num), '')
       {% else %}
       CAST('' AS VARCHAR)
       {% endif %} AS status,
       CAST(0 AS BIGINT) AS status_concept_id, CAST(0 AS BIGINT) AS value_concept_id
FROM {{ cdm.observation_fact }} AS f
{% if prefixes is defined %}
WHERE {{ prefix("concept_cd") }} IN ({{ prefixes }})
{% endif %}
