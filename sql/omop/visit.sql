-- One row per visit.
SELECT visit_occurrence_id AS visit_id, person_id,
       COALESCE(visit_start_date, CAST(visit_start_datetime AS DATE)) AS start_date,
       COALESCE(visit_end_date, CAST(visit_end_datetime AS DATE)) AS end_date,
       CASE WHEN visit_concept_id IN (9201, 262, 8717, 32037) THEN 'inpatient'
            WHEN visit_concept_id IN (9202, 8756, 581477, 38004207) THEN 'outpatient'
            WHEN visit_concept_id IN (9203, 8870) THEN 'emergency'
            ELSE 'other' END AS visit_type
FROM {{ cdm.visit_occurrence }} AS v
