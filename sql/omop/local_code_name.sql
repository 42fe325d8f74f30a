-- One row per local code that source_to_concept_map describes.
SELECT source_code AS code, MIN(source_code_description) AS name
FROM {{ cdm.source_to_concept_map }} AS m
LEFT JOIN {{ cdm.concept }} AS c ON c.concept_id = m.target_concept_id
WHERE source_code_description <> '' AND (c.domain_id = 'Measurement' OR m.target_concept_id = 0)
GROUP BY source_code
HAVING COUNT(DISTINCT source_code_description) = 1
