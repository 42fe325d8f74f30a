-- The rows of `distinct_count`, for engines that count by hashing. `word` is their type of 64 bits.
-- Ids mostly run in sequence: as bits, 64 neighbours share one entry.
{% macro counted(id) %}(
    SELECT test_key, SUM(BIT_COUNT(bits)) AS n
    FROM (
        SELECT test_key, BIT_OR(CAST(1 AS {{ word }}) << CAST({{ id | name }} & 63 AS {{ word }})) AS bits
        FROM (
{% include "common/labs/exact_result.sql" +%}
        ) AS exact GROUP BY test_key, {{ id | name }} >> 6
    ) AS neighbours
    GROUP BY test_key
){% endmacro %}
SELECT p.test_key, p.n AS n_patients, v.n AS n_visits
FROM {{ counted("person_id") }} AS p JOIN {{ counted("visit_id") }} AS v ON v.test_key = p.test_key
