-- One row per concept asked for and other concept that it points to.
SELECT r.concept_id_1 AS old_id, r.relationship_id, c.*
FROM {{ cdm.concept_relationship }} AS r
JOIN {{ cdm.concept }} AS c ON c.concept_id = r.concept_id_2
WHERE r.concept_id_1 IN ({{ ids }}) AND r.relationship_id IN ({{ relationships }})
  AND r.concept_id_2 <> r.concept_id_1 AND COALESCE(TRIM(r.invalid_reason), '') = ''
