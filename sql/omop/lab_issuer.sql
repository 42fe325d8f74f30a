-- One row per vocabulary that issued lab codes.
SELECT DISTINCT vocabulary_id
FROM {{ cdm.concept }} AS c
WHERE concept_id IN (
    SELECT measurement_source_concept_id FROM {{ cdm.measurement }} AS m WHERE measurement_source_concept_id <> 0
)
