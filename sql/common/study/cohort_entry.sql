-- One row per person and start date in one cohort.
SELECT DISTINCT CAST({{ spelled.subject_id | name }} AS BIGINT) AS person_id,
       CAST({{ spelled.cohort_start_date | name }} AS DATE) AS start_date
FROM {{ cohort }} AS c
WHERE {{ spelled.cohort_definition_id | name }} = {{ cohort_id }}
