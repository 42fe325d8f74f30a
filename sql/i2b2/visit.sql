-- One row per encounter.
{% from "common/diagnoses/dates.sql" import day with context %}
SELECT encounter_num AS visit_id, patient_num AS person_id, CAST(0 AS BIGINT) AS concept_id,
       {{ day(["start_date", "end_date"]) }} AS start_date, {{ day(["end_date"]) }} AS end_date,
       CASE WHEN UPPER(TRIM(inout_cd)) IN ('I', 'IP', 'EI', 'INPATIENT') THEN 'inpatient'
            WHEN UPPER(TRIM(inout_cd)) IN ('O', 'AV', 'OUTPATIENT') THEN 'outpatient'
            WHEN UPPER(TRIM(inout_cd)) IN ('E', 'ED', 'EMERGENCY') THEN 'emergency'
            ELSE 'other' END AS visit_type
FROM {{ cdm.visit_dimension }} AS v
