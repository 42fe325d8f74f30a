-- One row per source, code, unit and equal band of its patients, who are ordered by their mean result.
{% from "common/labs/rules.sql" import is_exact %}
WITH patient AS (
    SELECT source, code, unit, person_id, AVG(CAST(value AS DOUBLE PRECISION)) AS level FROM (
{{ lab_result }}
    ) AS result
    WHERE {{ is_exact() }} AND person_id IS NOT NULL
    GROUP BY source, code, unit, person_id
), banded AS (
    SELECT source, code, unit, level, NTILE({{ bands }}) OVER (PARTITION BY source, code, unit ORDER BY level) AS band
    FROM patient
)
SELECT source, code, unit, band, COUNT(*) AS n_patients, SUM(level) AS total
FROM banded GROUP BY source, code, unit, band
