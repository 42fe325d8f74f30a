-- One row per source table and fate of its diagnosis rows.
SELECT source_table, reason, vocabulary_id, is_orphan, COUNT(*) AS n_rows
FROM (
    SELECT source_table, reason, vocabulary_id, CASE WHEN visit_type = 'none' THEN 1 ELSE 0 END AS is_orphan
    FROM {{ read_row }} AS r WHERE place = 0
) AS fate
GROUP BY source_table, reason, vocabulary_id, is_orphan
