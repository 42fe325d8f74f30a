-- One row per person, visit and code. A stay's codes are known from its end, or from their own date if that is later.
SELECT person_id, visit_id, visit_date, visit_type, vocabulary_id, code, MIN(coded_on) AS onset_date,
       CASE WHEN MIN(coded_on) > visit_date THEN MIN(coded_on) ELSE visit_date END AS known_date
FROM {{ read_row }} AS r
WHERE reason IS NULL
GROUP BY person_id, visit_id, visit_date, visit_type, vocabulary_id, code
