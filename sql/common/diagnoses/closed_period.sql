-- One row per observation period. An unknown start is the person's first record; an open end, the last diagnosis of all.
SELECT DISTINCT person_id, start_date, end_date
FROM (
    SELECT p.person_id, COALESCE(p.start_date, seen.start_date) AS start_date,
           COALESCE(p.end_date, latest.known_date, seen.end_date) AS end_date
    FROM {{ period }} AS p
    LEFT JOIN {{ seen }} AS seen ON seen.person_id = p.person_id
    CROSS JOIN (SELECT MAX(known_date) AS known_date FROM {{ visit_code }} AS c) AS latest
) AS closed
WHERE start_date <= end_date
