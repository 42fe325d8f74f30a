-- One row per test and each of the tests most often drawn with it, among a fixed sample of the patients.
WITH drawn AS (
    SELECT DISTINCT source, code, unit, person_id, COALESCE(taken_at, CAST(taken_on AS TIMESTAMP)) AS moment FROM (
{{ lab_result }}
    ) AS result
    WHERE code <> '' AND ABS(person_id % {{ buckets }}) * 7919 % {{ buckets }} < {{ sampled_buckets }}
      AND COALESCE(taken_at, CAST(taken_on AS TIMESTAMP)) IS NOT NULL
      AND source IN ({{ sources }})
), test AS (
    SELECT source, code, unit, COUNT(*) AS n_draws, ROW_NUMBER() OVER (ORDER BY source, code, unit) AS test_id
    FROM drawn GROUP BY source, code, unit
), numbered AS (
    SELECT test_id, person_id, moment, COUNT(*) OVER (PARTITION BY person_id, moment) AS panel_size
    FROM drawn AS d JOIN test AS t ON t.source = d.source AND t.code = d.code AND t.unit = d.unit
), pair AS (
    SELECT a.test_id AS first_id, b.test_id AS second_id, COUNT(*) AS n_together
    FROM numbered AS a JOIN numbered AS b ON b.person_id = a.person_id AND b.moment = a.moment AND b.test_id > a.test_id
    WHERE a.panel_size <= {{ largest_panel }} AND b.panel_size <= {{ largest_panel }}
    GROUP BY a.test_id, b.test_id
), partner AS (
    SELECT test_id, other_id, n_together, RANK() OVER (PARTITION BY test_id ORDER BY n_together DESC) AS place
    FROM (
        SELECT first_id AS test_id, second_id AS other_id, n_together FROM pair
        UNION ALL
        SELECT second_id, first_id, n_together FROM pair
    ) AS both_ways
)
SELECT t.source, t.code, t.unit, o.source AS other_source, o.code AS other_code, o.unit AS other_unit, n_together,
       CAST(n_together AS DOUBLE PRECISION) / t.n_draws AS share
FROM partner AS p JOIN test AS t ON t.test_id = p.test_id JOIN test AS o ON o.test_id = p.other_id
WHERE place <= {{ partners }}
