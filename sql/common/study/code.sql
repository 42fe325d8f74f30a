-- One row per diagnosis code.
SELECT vocabulary_id, code, COUNT(*) AS n_rows FROM {{ visit_code }} AS d GROUP BY vocabulary_id, code
