-- One row per test: how many patients, or visits, have an exact result.
{% from "common/labs/rules.sql" import is_exact, test_key with context %}
WITH seen AS (
    SELECT {{ test_key() }} AS test_key, {{ counted | name }} AS id FROM (
{{ lab_result }}
    ) AS result
    WHERE {{ is_exact() }}
)
{% if engine in ("duckdb", "spark") %}
-- These engines count by hashing, and ids mostly run in sequence: as bits, 64 neighbours share one entry.
{% set word %}{% if engine == "duckdb" %}UBIGINT{% else %}BIGINT{% endif %}{% endset %}
SELECT test_key, SUM(BIT_COUNT(bits)) AS n
FROM (
    SELECT test_key, BIT_OR(CAST(1 AS {{ word }}) << CAST(id & 63 AS {{ word }})) AS bits
    FROM seen GROUP BY test_key, id >> 6
) AS neighbours
{% else %}
SELECT test_key, COUNT(DISTINCT id) AS n FROM seen
{% endif %}
GROUP BY test_key
