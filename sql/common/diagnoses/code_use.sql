-- One row per code and year.
SELECT vocabulary_id, code, CAST(DATE_PART('year', visit_date) AS BIGINT) AS year, COUNT(*) AS n_rows
FROM {{ visit_code }} AS c
GROUP BY vocabulary_id, code, CAST(DATE_PART('year', visit_date) AS BIGINT)
