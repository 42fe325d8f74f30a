-- One row per concept asked for and ICD code that maps to it, with how many concepts that code maps to.
SELECT concept_id, icd_vocabulary, icd_code, n_targets
FROM (
    SELECT r.concept_id_2 AS concept_id, icd.vocabulary_id AS icd_vocabulary, icd.concept_code AS icd_code,
           COUNT(*) OVER (PARTITION BY r.concept_id_1) AS n_targets
    FROM {{ cdm.concept }} AS icd
    JOIN {{ cdm.concept_relationship }} AS r ON r.concept_id_1 = icd.concept_id
    WHERE icd.vocabulary_id IN ('ICD9CM', 'ICD10CM') AND relationship_id = 'Maps to' AND COALESCE(r.invalid_reason, '') = ''
) AS mapping
WHERE concept_id IN ({{ values }})
