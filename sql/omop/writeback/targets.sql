-- One row per concept asked for, by id or by LOINC code.
SELECT * FROM {{ cdm.concept }} AS c
WHERE concept_id IN ({{ ids }}) OR (vocabulary_id = 'LOINC' AND concept_code IN ({{ codes }}))
