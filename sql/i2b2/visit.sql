-- One row per encounter.
SELECT encounter_num AS visit_id, patient_num AS person_id,
       CAST(start_date AS DATE) AS start_date, CAST(end_date AS DATE) AS end_date,
       CASE WHEN UPPER(inout_cd) IN ('I', 'IP', 'EI', 'INPATIENT') THEN 'inpatient'
            WHEN UPPER(inout_cd) IN ('O', 'AV', 'OUTPATIENT') THEN 'outpatient'
            WHEN UPPER(inout_cd) IN ('E', 'ED', 'EMERGENCY') THEN 'emergency'
            ELSE 'other' END AS visit_type
FROM {{ cdm.visit_dimension }} AS v
