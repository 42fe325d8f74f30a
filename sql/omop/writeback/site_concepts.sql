-- One row per local, non-standard concept of some of the site's vocabularies.
SELECT * FROM {{ rows }} AS c
WHERE concept_id BETWEEN {{ lowest }} AND {{ highest }} AND vocabulary_id IN ({{ vocabularies }})
  AND COALESCE(standard_concept, '') <> 'S'
