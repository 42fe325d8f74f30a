-- One row per synonym of a LOINC concept.
SELECT l.loinc, concept_synonym_name AS synonym
FROM (
{{ loinc_concept }}
) AS l
JOIN {{ cdm.concept_synonym }} AS s ON s.concept_id = l.concept_id
