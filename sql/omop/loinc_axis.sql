-- One row per LOINC concept and axis that the vocabulary relates it to.
SELECT l.loinc, relationship_id, MIN(part.concept_name) AS part_name
FROM (
{{ loinc_concept }}
) AS l
JOIN {{ cdm.concept_relationship }} AS r ON r.concept_id_1 = l.concept_id
JOIN {{ cdm.concept }} AS part ON part.concept_id = r.concept_id_2
WHERE relationship_id IN ({{ relationships }}) AND COALESCE(r.invalid_reason, '') = ''
GROUP BY l.loinc, relationship_id
