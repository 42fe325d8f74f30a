-- One row per lab code and source concept: the vocabulary that issued it, and its name there.
{% from "common/labs/rules.sql" import as_spelled with context %}
SELECT c.vocabulary_id AS source, used.code, c.concept_name AS name
FROM (
    SELECT DISTINCT measurement_source_value{{ as_spelled() }} AS code, measurement_source_concept_id AS concept_id
    FROM {{ cdm.measurement }} AS m WHERE measurement_source_concept_id <> 0
) AS used
JOIN {{ cdm.concept }} AS c ON c.concept_id = used.concept_id
