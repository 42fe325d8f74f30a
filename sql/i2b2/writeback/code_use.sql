-- One row per source, code and unit of the facts with a value.
SELECT source, code, unit, 0 AS source_concept_id, COUNT(*) AS n_rows, 0 AS n_unmapped
FROM (
{% include "i2b2/lab_result.sql" +%}
) AS r
WHERE code <> ''
GROUP BY source, code, unit
