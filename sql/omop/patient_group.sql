-- One row per person: race and ethnicity by their concepts, which are named even where the vocabulary is not loaded.
SELECT person_id,
       MIN(CASE WHEN race_concept_id = 8527 THEN 'White'
                WHEN race_concept_id = 8516 THEN 'Black or African American'
                WHEN race_concept_id = 8515 THEN 'Asian'
                WHEN race_concept_id = 8657 THEN 'American Indian or Alaska Native'
                WHEN race_concept_id = 8557 THEN 'Native Hawaiian or Other Pacific Islander'
                WHEN race_concept_id > 0 AND race.concept_name IS NOT NULL THEN race.concept_name
                ELSE NULLIF(TRIM(race_source_value), '') END) AS race,
       MIN(CASE WHEN ethnicity_concept_id = 38003563 THEN 'Hispanic or Latino'
                WHEN ethnicity_concept_id = 38003564 THEN 'Not Hispanic or Latino'
                WHEN ethnicity_concept_id > 0 AND ethnicity.concept_name IS NOT NULL THEN ethnicity.concept_name
                ELSE NULLIF(TRIM(ethnicity_source_value), '') END) AS ethnicity
FROM {{ cdm.person }} AS p
LEFT JOIN {{ cdm.concept }} AS race ON race.concept_id = p.race_concept_id
LEFT JOIN {{ cdm.concept }} AS ethnicity ON ethnicity.concept_id = p.ethnicity_concept_id
WHERE person_id IS NOT NULL
GROUP BY person_id
