-- One row per patient: race and ethnicity as the site spells them.
SELECT patient_num AS person_id, MIN(NULLIF(NULLIF(TRIM(race_cd), ''), '@')) AS race,
       MIN(NULLIF(NULLIF(TRIM(ethnicity_cd), ''), '@')) AS ethnicity
FROM {{ cdm.patient_dimension }} AS p
WHERE patient_num IS NOT NULL
GROUP BY patient_num
