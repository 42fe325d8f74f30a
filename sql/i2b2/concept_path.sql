-- One row per path of the concept codes asked for.
SELECT concept_cd AS code, concept_path AS path, name_char AS name
FROM {{ cdm.concept_dimension }} AS c
WHERE concept_cd IN ({{ values }})
