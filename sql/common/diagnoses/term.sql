-- One row per distinct way in which a diagnosis is recorded.
SELECT source_table, source_value, source_concept_id, concept_id, COUNT(*) AS n_rows
FROM (
{{ diagnosis_row }}
) AS d
GROUP BY source_table, source_value, source_concept_id, concept_id
