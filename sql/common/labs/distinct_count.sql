-- One row per test: how many patients and visits have an exact result.
SELECT test_key, COUNT(DISTINCT person_id) AS n_patients, COUNT(DISTINCT visit_id) AS n_visits
FROM (
{% include "common/labs/exact_result.sql" +%}
) AS exact GROUP BY test_key
