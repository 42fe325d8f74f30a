-- One row per patient.
{% from "common/diagnoses/dates.sql" import day, year_of_birth with context %}
SELECT patient_num AS person_id,
       MIN(CASE WHEN UPPER(sex_cd) IN ('F', 'FEMALE', 'DEM|SEX:F') THEN 'F'
                WHEN UPPER(sex_cd) IN ('M', 'MALE', 'DEM|SEX:M') THEN 'M' END) AS sex,
       MIN({{ year_of_birth("birth_date") }}) AS birth_year,
       MIN({{ day(["death_date"]) }}) AS death_date,
       MAX(CASE WHEN SUBSTRING(vital_status_cd, 1, 1) IN ('Y', 'M', 'X', 'R', 'T', 'S', 'Z') THEN 1 ELSE 0 END) AS is_marked_dead
FROM {{ cdm.patient_dimension }} AS p
WHERE patient_num IS NOT NULL
GROUP BY patient_num
