-- One row: how many measurements have no id of their own.
SELECT COUNT(*) - COUNT(DISTINCT measurement_id) AS n FROM {{ cdm.measurement }} AS m
