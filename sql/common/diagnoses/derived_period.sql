-- One row per person, from the first to the last visit or diagnosis.
SELECT person_id, MIN(first_day) AS start_date, MAX(last_day) AS end_date
FROM (
    SELECT person_id, start_date AS first_day, CASE WHEN end_date > start_date THEN end_date ELSE start_date END AS last_day
    FROM {{ visit }} AS v
    UNION ALL
    SELECT person_id, onset_date, known_date FROM {{ visit_code }} AS c WHERE visit_type = 'none'
) AS seen
WHERE person_id IS NOT NULL AND first_day IS NOT NULL
GROUP BY person_id
