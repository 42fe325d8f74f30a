-- One row per patient. One who is marked dead without a date counts as dead from their last record.
SELECT p.patient_num AS person_id,
       MIN(CASE WHEN UPPER(sex_cd) IN ('F', 'FEMALE', 'DEM|SEX:F') THEN 'F'
                WHEN UPPER(sex_cd) IN ('M', 'MALE', 'DEM|SEX:M') THEN 'M' END) AS sex,
       MIN(CAST(DATE_PART('year', birth_date) AS BIGINT)) AS birth_year,
       MIN(COALESCE(CAST(death_date AS DATE),
                    CASE WHEN SUBSTRING(vital_status_cd, 1, 1) IN ('Y', 'M', 'X', 'R', 'T', 'S', 'Z') THEN last_day END
       )) AS death_date
FROM {{ cdm.patient_dimension }} AS p
LEFT JOIN (
    SELECT patient_num, CAST(MAX(COALESCE(end_date, start_date)) AS DATE) AS last_day
    FROM {{ cdm.visit_dimension }} AS v GROUP BY patient_num
) AS seen ON seen.patient_num = p.patient_num
WHERE p.patient_num IS NOT NULL
GROUP BY p.patient_num
