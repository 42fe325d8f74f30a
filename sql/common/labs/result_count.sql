-- One row per test, mapped concept and normal range: how many results of each kind, and their checksum.
{% from "common/labs/rules.sql" import is_exact, test_key with context %}
{% from "common/hash.sql" import checksum with context %}
{% macro latest(time) %}DATE_BIN('1 day', taken_at, CAST({{ "0001-01-01 " + time }} AS TIMESTAMP)){% endmacro %}
SELECT {{ test_key() }} AS test_key, source, code, unit, concept_id, range_low, range_high, kind,
       COUNT(*) AS n_rows,
       SUM(is_below) AS n_below,
       SUM(is_above) AS n_above,
{% if engine == "postgresql" %}
       -- As below, in half the time: no moment is turned into a calendar date, and no row is built for its hash.
       COUNT(*) FILTER (WHERE taken_at <> {{ latest("00:00") }}) AS n_timed,
       COUNT(*) FILTER (WHERE {{ latest("08:00") }} > {{ latest("20:00") }}) AS n_day,
       SUM(hashint8(
           hashint8extended(COALESCE(person_id, -2147483647),
           hashint8extended(COALESCE(visit_id, -2147483647),
           timestamp_hash_extended(COALESCE(CAST(taken_on AS TIMESTAMP), '-infinity'),
           timestamp_hash_extended(COALESCE(taken_at, '-infinity'),
           CASE WHEN pg_typeof(value) = pg_typeof(0.0) THEN hash_numeric_extended(COALESCE(CAST(value AS NUMERIC), 'NaN'), 0)
                ELSE hashfloat8extended(COALESCE(CAST(value AS DOUBLE PRECISION), 'NaN'), 0) END))))
       )) AS checksum
{% else %}
       COUNT(CASE WHEN taken_at <> CAST(CAST(taken_at AS DATE) AS TIMESTAMP) THEN 1 END) AS n_timed,
       COUNT(CASE WHEN DATE_PART('hour', taken_at) BETWEEN 8 AND 19 THEN 1 END) AS n_day,
       {{ checksum(["person_id", "visit_id", "taken_on", "taken_at", "value"]) }} AS checksum
{% endif %}
FROM (
    SELECT r.*,
           CASE WHEN {{ is_exact() }} THEN {{ kinds.index("n_results") }}
                WHEN is_censored = 1 THEN {{ kinds.index("n_censored") }}
                WHEN value IS NOT NULL THEN {{ kinds.index("n_sentinels") }}
                WHEN has_text = 1 THEN {{ kinds.index("n_text") }}
                ELSE {{ kinds.index("n_empty") }} END AS kind
    FROM (
{{ lab_result }}
    ) AS r
) AS result
GROUP BY source, code, unit, concept_id, range_low, range_high, kind
