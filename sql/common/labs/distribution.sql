-- One row per test: the shape of its exact results, without outliers.
-- Results repeat, so everything after the first step works on distinct values: `up_to` of the `total` are at most `value`.
{% macro percentile(percent) %}
{% set place %}(CAST({{ percent / 100 }} AS DOUBLE PRECISION) * (total - 1)){% endset %}
{% set lower %}MIN(CASE WHEN up_to > FLOOR({{ place }}) THEN value END){% endset %}
{% set upper %}MIN(CASE WHEN up_to > CEIL({{ place }}) THEN value END){% endset %}
{{ lower }} + ({{ upper }} - {{ lower }}) * MIN({{ place }} - FLOOR({{ place }}))
{%- endmacro %}
{# Every percentile is a multiple of 5, so only the few values beside those places matter. #}
{% set is_beside_a_percentile %}FLOOR(20 * (up_to + 2) / total) > FLOOR(20 * (up_to - n - 2) / total){% endset %}
WITH counted AS (
    SELECT test_key, value, CAST(n AS DOUBLE PRECISION) AS n FROM (
{% if value_count is defined %}
{{ value_count }}
{% else %}
        SELECT test_key, value, COUNT(*) AS n FROM (
{% include "common/labs/exact_result.sql" +%}
        ) AS exact GROUP BY test_key, value
{% endif %}
    ) AS value_count
), ranked AS (
    SELECT test_key, value, n,
           SUM(n) OVER (PARTITION BY test_key ORDER BY value ROWS UNBOUNDED PRECEDING) AS up_to,
           SUM(n) OVER (PARTITION BY test_key) AS total
    FROM counted
), middle AS (
    SELECT test_key, {{ percentile(5) }} AS low, {{ percentile(95) }} AS high
    FROM ranked WHERE {{ is_beside_a_percentile }} GROUP BY test_key
), inside AS (
    SELECT r.test_key, MIN(value) AS minimum, MAX(value) AS maximum, MIN(up_to - n) AS below, SUM(n) AS total
    FROM ranked AS r JOIN middle AS m ON m.test_key = r.test_key
    WHERE value BETWEEN low - 3 * (high - low) AND high + 3 * (high - low)
    GROUP BY r.test_key
), kept AS (
    SELECT r.test_key, value, n, up_to - below AS up_to, i.total, value - minimum AS excess,
           CASE WHEN minimum = maximum THEN 0
                ELSE LEAST({{ bins - 1 }}, FLOOR({{ bins }} * (value - minimum) / (maximum - minimum))) END AS bin
    FROM ranked AS r JOIN inside AS i ON i.test_key = r.test_key
    WHERE value BETWEEN minimum AND maximum
), shape AS (
    SELECT test_key, MIN(total) AS n_kept, MIN(value) AS minimum, MAX(value) AS maximum
{% for percent in percentiles %}
           , {{ percentile(percent) }} AS p{{ percent }}
{% endfor %}
    FROM kept WHERE {{ is_beside_a_percentile }} GROUP BY test_key
), binned AS (
    -- Taken from the minimum, squares stay small and keep their precision.
    SELECT test_key, bin, SUM(n) AS n, SUM(n * excess) AS excess, SUM(n * excess * excess) AS squared_excess
    FROM kept GROUP BY test_key, bin
), histogram AS (
    -- Not every engine has arrays, or keeps their order, so each bin and its count are one number in a text.
    SELECT test_key, SUM(excess) AS excess, SUM(squared_excess) AS squared_excess,
           STRING_AGG(CAST(CAST(n * {{ bins }} + bin AS BIGINT) AS VARCHAR), ',') AS histogram
    FROM binned GROUP BY test_key
)
SELECT s.*, histogram, minimum + excess / n_kept AS mean,
       SQRT(GREATEST(0, squared_excess - excess * excess / n_kept) / NULLIF(n_kept - 1, 0)) AS sd
FROM shape AS s JOIN histogram AS h ON h.test_key = s.test_key
