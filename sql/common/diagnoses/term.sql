-- One row per distinct way in which a diagnosis is recorded.
SELECT {{ columns | names }}, COUNT(*) AS n_rows
FROM (
{{ diagnosis_row }}
) AS d
GROUP BY {{ columns | names }}
