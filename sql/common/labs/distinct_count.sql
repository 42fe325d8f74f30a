-- One row per test: how many patients, or visits, have an exact result.
{% from "common/labs/rules.sql" import is_exact, test_key with context %}
SELECT test_key, COUNT(DISTINCT {{ counted | name }}) AS n
FROM (
    SELECT {{ test_key() }} AS test_key, {{ counted | name }} FROM (
{{ lab_result }}
    ) AS result
    WHERE {{ is_exact() }}
) AS seen
GROUP BY test_key
