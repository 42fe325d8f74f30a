-- One row per path asked for that holds a concept.
SELECT concept_cd AS code, concept_path AS path, name_char AS name
FROM {{ cdm.concept_dimension }} AS c
WHERE concept_path IN ({{ values }})
