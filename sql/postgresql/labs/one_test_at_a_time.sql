-- One row per test: `distinct_count` and `distribution` together, for PostgreSQL.
-- One sort brings each test's results together. All else then works on a single test, in memory.
{% set value_count %}
SELECT test.test_key, value, COUNT(*) AS n FROM (SELECT UNNEST(test.results) AS value) AS result GROUP BY value
{% endset %}
SELECT shape.*, n_patients, n_visits
FROM (
    SELECT test_key, COUNT(DISTINCT person_id) AS n_patients, COUNT(DISTINCT visit_id) AS n_visits,
           ARRAY_AGG(value) AS results
    FROM (
{% include "common/labs/exact_result.sql" +%}
    ) AS exact GROUP BY test_key
) AS test, LATERAL (
{% include "common/labs/distribution.sql" %}
) AS shape
