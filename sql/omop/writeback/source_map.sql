-- The rows of source_to_concept_map that may be ours, or about a lab code.
SELECT r.* FROM {{ rows }} AS r
LEFT JOIN {{ cdm.concept }} AS c ON c.concept_id = r.target_concept_id
WHERE r.source_concept_id BETWEEN {{ lowest }} AND {{ highest }} OR r.source_vocabulary_id IN ({{ vocabularies }})
   OR r.target_concept_id = 0 OR c.domain_id = 'Measurement'
