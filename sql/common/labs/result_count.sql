-- One row per test, mapped concept and normal range: how many results of each kind, and their checksum.
{% from "common/labs/rules.sql" import as_spelled, is_exact, test_key with context %}
{% from "common/hash.sql" import checksum, of_texts with context %}
{% from "i2b2/prefix.sql" import prefix %}
{% set moment %}CAST(taken_at AS TIMESTAMP){% endset %}
{# When the clock last showed a time. By day, 08:00 is more recent than 20:00. #}
{% macro latest(time) %}DATE_BIN('1 day', {{ moment }}, CAST({{ "0001-01-01 " + time }} AS TIMESTAMP)){% endmacro %}
SELECT {{ test_key() }} AS test_key, {{ of_texts(["code"]) }} AS code_key,
       {# A source that follows from the code is worked out once a group. #}
       {%+ if issuers %}source{% elif layout == "i2b2" %}{{ prefix("code") }}{% else %}CAST('' AS VARCHAR){% endif %} AS source,
       code, unit, concept_id, range_low, range_high, kind,
       COUNT(*) AS n_rows,
       SUM(is_below) AS n_below,
       SUM(is_above) AS n_above,
{% if engine == "postgresql" %}
       {# Half the time of the common form: no moment is turned into a calendar date, and no row is built for its hash. #}
       COUNT(*) FILTER (WHERE {{ moment }} <> {{ latest("00:00") }}) AS n_timed,
       COUNT(*) FILTER (WHERE {{ latest("08:00") }} > {{ latest("20:00") }}) AS n_day,
       SUM(hashint8(
           hashint8extended(COALESCE(person_id, -2147483647),
           hashint8extended(COALESCE(visit_id, -2147483647),
           timestamp_hash_extended(COALESCE(CAST(taken_on AS TIMESTAMP), '-infinity'),
           timestamp_hash_extended(COALESCE({{ moment }}, '-infinity'),
           {# NUMERIC is slow to cast, and its own hash ignores the sign. #}
           CASE WHEN pg_typeof(value) = pg_typeof(CAST(0 AS NUMERIC)) AND value > 0
                THEN hash_numeric_extended(CAST(value AS NUMERIC), 0)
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
GROUP BY {% if issuers %}source, {% endif %}code, unit, concept_id, range_low, range_high, kind
{# Where texts keep their collation, it may take `g/L` for `G/L` while the key does not. #}
{% if not as_spelled() %}, {{ test_key() }}{% endif %}
