-- One row per concept asked for.
SELECT concept_id, vocabulary_id, concept_code, concept_name
FROM {{ cdm.concept }} AS c
WHERE concept_id IN ({{ values }})
