-- One row per test: how many patients and visits have an exact result.
{% set exact %}(
{% include "common/labs/exact_result.sql" +%}
) AS exact{% endset %}
{% if engine in ("duckdb", "spark") %}
-- These engines count by hashing, and ids mostly run in sequence: as bits, 64 neighbours share one entry.
{% set word %}{% if engine == "duckdb" %}UBIGINT{% else %}BIGINT{% endif %}{% endset %}
{% macro counted(id) %}(
    SELECT test_key, SUM(BIT_COUNT(bits)) AS n
    FROM (
        SELECT test_key, BIT_OR(CAST(1 AS {{ word }}) << CAST({{ id | name }} & 63 AS {{ word }})) AS bits
        FROM {{ exact }} GROUP BY test_key, {{ id | name }} >> 6
    ) AS neighbours
    GROUP BY test_key
){% endmacro %}
SELECT p.test_key, p.n AS n_patients, v.n AS n_visits
FROM {{ counted("person_id") }} AS p JOIN {{ counted("visit_id") }} AS v ON v.test_key = p.test_key
{% else %}
SELECT test_key, COUNT(DISTINCT person_id) AS n_patients, COUNT(DISTINCT visit_id) AS n_visits
FROM {{ exact }} GROUP BY test_key
{% endif %}
