-- One row for each code and unit: the lab aggregates as an analyst would compute them, with sorts and joins.
-- It runs on DuckDB and PostgreSQL. 4172703 is the operator "=".
WITH result AS (
    SELECT m.measurement_source_value AS code,
           COALESCE(m.unit_source_value, '') AS unit,
           CAST(m.value_as_number AS DOUBLE PRECISION) AS value,
           m.person_id, m.visit_occurrence_id, m.measurement_datetime, m.range_low, m.range_high
    FROM measurement AS m
    WHERE m.value_as_number IS NOT NULL
      AND (m.operator_concept_id IS NULL OR m.operator_concept_id IN (0, 4172703))
),
tally AS (
    SELECT code, unit,
           COUNT(*) AS n_results,
           COUNT(DISTINCT person_id) AS n_patients,
           COUNT(DISTINCT visit_occurrence_id) AS n_visits,
           COUNT(*) FILTER (WHERE EXTRACT(HOUR FROM measurement_datetime) BETWEEN 8 AND 19) AS n_day,
           COUNT(*) FILTER (WHERE value < range_low) AS n_below,
           COUNT(*) FILTER (WHERE value > range_high) AS n_above
    FROM result
    GROUP BY code, unit
),
tails AS (
    SELECT code, unit,
           PERCENTILE_CONT(0.05) WITHIN GROUP (ORDER BY value) AS p05,
           PERCENTILE_CONT(0.95) WITHIN GROUP (ORDER BY value) AS p95
    FROM result
    GROUP BY code, unit
),
-- An outlier lies beyond the 5th or 95th percentile by more than three times the distance between them.
inlier AS (
    SELECT code, unit, value
    FROM result JOIN tails USING (code, unit)
    WHERE value >= p05 - 3 * (p95 - p05) AND value <= p95 + 3 * (p95 - p05)
),
spread AS (
    SELECT code, unit,
           AVG(value) AS mean,
           STDDEV_SAMP(value) AS sd,
           MIN(value) AS minimum,
           MAX(value) AS maximum,
           PERCENTILE_CONT(ARRAY[0.1, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.9]) WITHIN GROUP (ORDER BY value)
               AS quantiles
    FROM inlier
    GROUP BY code, unit
),
-- 1,024 bins of equal width. The maximum falls in the last, and a constant test in the first.
binned AS (
    SELECT code, unit,
           CASE WHEN maximum > minimum THEN LEAST(FLOOR(1024 * (value - minimum) / (maximum - minimum)), 1023) ELSE 0 END
               AS bin
    FROM inlier JOIN spread USING (code, unit)
),
histogram AS (
    SELECT code, unit, ARRAY_AGG(bin ORDER BY bin) AS bins, ARRAY_AGG(n ORDER BY bin) AS bin_counts
    FROM (SELECT code, unit, bin, COUNT(*) AS n FROM binned GROUP BY code, unit, bin) AS counted
    GROUP BY code, unit
)
SELECT *
FROM tally
JOIN spread USING (code, unit)
JOIN histogram USING (code, unit)
