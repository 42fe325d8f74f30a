-- One row per source, code and unit: the shape of its exact results, without outliers.
-- Results repeat, so everything after the first step works on distinct values and their counts.
{% from "common/labs/rules.sql" import is_measured, percentile %}
WITH counted AS (
    SELECT source, code, unit, value, COUNT(*) AS n FROM (
{{ lab_result }}
    ) AS result
    WHERE is_censored = 0 AND {{ is_measured() }}
    GROUP BY source, code, unit, value
), ranked AS (
    SELECT source, code, unit, value, n,
           CAST(SUM(n) OVER (PARTITION BY source, code, unit ORDER BY value ROWS UNBOUNDED PRECEDING) AS BIGINT) AS up_to,
           CAST(SUM(n) OVER (PARTITION BY source, code, unit) AS BIGINT) AS total
    FROM counted
), middle AS (
    SELECT source, code, unit, {{ percentile(5) }} AS low, {{ percentile(95) }} AS high
    FROM ranked GROUP BY source, code, unit
), inside AS (
    SELECT r.source, r.code, r.unit, MIN(value) AS minimum, MAX(value) AS maximum,
           MIN(up_to - n) AS below, MAX(up_to) - MIN(up_to - n) AS total
    FROM ranked AS r JOIN middle AS m ON m.source = r.source AND m.code = r.code AND m.unit = r.unit
    WHERE value BETWEEN low - 3 * (high - low) AND high + 3 * (high - low)
    GROUP BY r.source, r.code, r.unit
), kept AS (
    SELECT r.source, r.code, r.unit, value, n, up_to - below AS up_to, i.total, minimum,
           CAST(LEAST(1023, COALESCE(FLOOR(1024 * (value - minimum) / NULLIF(maximum - minimum, 0)), 0)) AS BIGINT) AS bin
    FROM ranked AS r JOIN inside AS i ON i.source = r.source AND i.code = r.code AND i.unit = r.unit
    WHERE value BETWEEN minimum AND maximum
), shape AS (
    SELECT source, code, unit, MIN(total) AS n_kept, MIN(value) AS minimum, MAX(value) AS maximum,
{% for percent in percentiles %}
           {{ percentile(percent) }} AS p{{ percent }},
{% endfor %}
           -- Taken from the minimum, squares stay small and keep their precision.
           SUM(n * (value - minimum)) AS excess,
           SUM(n * (value - minimum) * (value - minimum)) AS squared_excess
    FROM kept GROUP BY source, code, unit
), histogram AS (
    SELECT source, code, unit, ARRAY_AGG(bin ORDER BY bin) AS bins, ARRAY_AGG(n ORDER BY bin) AS bin_counts
    FROM (SELECT source, code, unit, bin, CAST(SUM(n) AS BIGINT) AS n FROM kept GROUP BY source, code, unit, bin) AS binned
    GROUP BY source, code, unit
)
SELECT s.*, bins, bin_counts, minimum + excess / n_kept AS mean,
       SQRT(GREATEST(0, squared_excess - excess * excess / n_kept) / NULLIF(n_kept - 1, 0)) AS sd
FROM shape AS s JOIN histogram AS h ON h.source = s.source AND h.code = s.code AND h.unit = s.unit
