-- One row per code and its own concept, the standard concepts that it maps to, and their ancestors.
WITH own AS (
    SELECT concept_code AS code, concept_id FROM {{ cdm.concept }} AS c
    WHERE vocabulary_id = {{ vocabulary }} AND concept_code IN ({{ values }})
), standard AS (
    SELECT code, concept_id, 0 AS distance FROM own
    UNION ALL
    SELECT code, r.concept_id_2, 1
    FROM own JOIN {{ cdm.concept_relationship }} AS r ON r.concept_id_1 = own.concept_id
    WHERE relationship_id = 'Maps to' AND COALESCE(invalid_reason, '') = '' AND concept_id_2 <> concept_id_1
), relative_id AS (
    SELECT code, concept_id, distance FROM standard
    UNION ALL
    SELECT code, a.ancestor_concept_id, distance + COALESCE(NULLIF(min_levels_of_separation, 0), 1)
    FROM standard JOIN {{ cdm.concept_ancestor }} AS a ON a.descendant_concept_id = standard.concept_id
    WHERE a.ancestor_concept_id <> a.descendant_concept_id
)
SELECT code, r.concept_id, c.vocabulary_id AS relative_vocabulary, c.concept_code AS relative_code,
       c.concept_name AS relative_name, MIN(distance) AS distance
FROM relative_id AS r LEFT JOIN {{ cdm.concept }} AS c ON c.concept_id = r.concept_id
WHERE COALESCE(c.vocabulary_id, '') <> 'MedDRA'
GROUP BY code, r.concept_id, c.vocabulary_id, c.concept_code, c.concept_name
