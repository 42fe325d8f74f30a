-- One row per test and each of the tests most often drawn with it, among a fixed sample of the patients.
{% from "common/labs/rules.sql" import test_key with context %}
{% set moment %}COALESCE(taken_at, CAST(taken_on AS TIMESTAMP)){% endset %}
WITH drawn AS (
    SELECT DISTINCT {{ test_key() }} AS test_key, person_id, {{ moment }} AS moment FROM (
{{ lab_result }}
    ) AS result
    WHERE code <> '' AND ABS(person_id % {{ buckets }}) * 7919 % {{ buckets }} < {{ sampled_buckets }}
      AND {{ moment }} IS NOT NULL AND source IN ({{ sources }})
), sized AS (
    SELECT test_key, person_id, moment, COUNT(*) OVER (PARTITION BY person_id, moment) AS panel_size FROM drawn
), pair AS (
    SELECT a.test_key, b.test_key AS other_key, COUNT(*) AS n_together
    FROM sized AS a JOIN sized AS b ON b.person_id = a.person_id AND b.moment = a.moment AND b.test_key > a.test_key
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
