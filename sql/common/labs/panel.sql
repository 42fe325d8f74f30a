-- One row per test and each of the tests most often drawn with it, among a fixed sample of the patients.
{% from "common/labs/clock.sql" import has_time, shape, written_time %}
{% set day %}COALESCE(CAST(taken_at AS DATE), taken_on){% endset %}
WITH sampled AS (
    SELECT test_key, person_id, {{ day }} AS drawn_on, taken_at,
           CASE WHEN time_text IS NULL OR {{ has_time() }} THEN NULL ELSE {{ written_time() }} END AS written
    FROM (
{{ lab_result }}
    ) AS result
    WHERE code <> '' AND ABS(person_id % {{ buckets }}) * 7919 % {{ buckets }} < {{ sampled_buckets }}
      AND {{ day }} IS NOT NULL AND source IN ({{ sources }})
), drawn AS (
    SELECT DISTINCT test_key, person_id, drawn_on,
           CASE WHEN {{ shape("written" | name) }} = '99:99:99' AND written < '24' THEN CAST(REPLACE(written, ':', '') AS BIGINT)
                ELSE COALESCE(DATE_PART('hour', taken_at) * 10000 + DATE_PART('minute', taken_at) * 100
                              + FLOOR(DATE_PART('second', taken_at)), 0) END AS clock
    FROM sampled
), sized AS (
    SELECT test_key, person_id, drawn_on, clock, COUNT(*) OVER (PARTITION BY person_id, drawn_on, clock) AS panel_size FROM drawn
), pair AS (
    SELECT a.test_key, b.test_key AS other_key, COUNT(*) AS n_together
    FROM sized AS a JOIN sized AS b
        ON b.person_id = a.person_id AND b.drawn_on = a.drawn_on AND b.clock = a.clock AND b.test_key > a.test_key
    WHERE a.panel_size <= {{ largest_panel }} AND b.panel_size <= {{ largest_panel }}
    GROUP BY a.test_key, b.test_key
), partner AS (
    SELECT test_key, other_key, n_together, RANK() OVER (PARTITION BY test_key ORDER BY n_together DESC) AS place
    FROM (
        SELECT test_key, other_key, n_together FROM pair
        UNION ALL
        SELECT other_key, test_key, n_together FROM pair
    ) AS both_ways
)
SELECT p.test_key, other_key, n_together, CAST(n_together AS DOUBLE PRECISION) / n_draws AS share
FROM partner AS p JOIN (SELECT test_key, COUNT(*) AS n_draws FROM drawn GROUP BY test_key) AS t ON t.test_key = p.test_key
WHERE place <= {{ partners }}
