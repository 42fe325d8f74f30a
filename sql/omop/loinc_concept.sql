-- One row per valid, standard LOINC concept of a measurement.
SELECT concept_code AS loinc, concept_id, concept_name
FROM {{ cdm.concept }} AS c
WHERE vocabulary_id = 'LOINC' AND domain_id = 'Measurement' AND standard_concept = 'S'
  AND COALESCE(invalid_reason, '') = ''
