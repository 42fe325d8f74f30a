-- One row per test as it is stored, mapped concept and normal range: how many results of each kind, and their checksum.
-- The key is looked up once a group.
{% import layout + "/lab_key.sql" as key with context %}
{% from "common/labs/rules.sql" import grouped_as_spelled, is_exact, is_in_reach, spelled_columns with context %}
{% from "common/labs/clock.sql" import has_time, is_written_in %}
{% from "common/hash.sql" import checksum, of_texts with context %}
{% set moment %}CAST(taken_at AS TIMESTAMP){% endset %}
{# When the clock last showed a time. By day, 08:00 is more recent than 20:00. #}
{% macro latest(time) %}DATE_BIN('1 day', {{ moment }}, CAST({{ "0001-01-01 " + time }} AS TIMESTAMP)){% endmacro %}
{% set grouped = (key.ids + ["concept_id", "range_low", "range_high", "kind"]) | names %}
{% set counted %}(
SELECT {{ spelled_columns(key.texts) }}, {{ grouped }},
       COUNT(*) AS n_rows,
       SUM(is_below) AS n_below,
       SUM(is_above) AS n_above,
{% if engine == "postgresql" %}
       {# Half the time of the common form: no moment is turned into a calendar date, and no row is built for its hash. #}
{% set is_timed %}{{ moment }} <> {{ latest("00:00") }}{% endset %}
{% set is_by_day %}{{ latest("08:00") }} > {{ latest("20:00") }}{% endset %}
       SUM(hashint8(
           hashint8extended(COALESCE(person_id, -2147483647),
           hashint8extended(COALESCE(visit_id, -2147483647),
           timestamp_hash_extended(COALESCE(CAST(taken_on AS TIMESTAMP), '-infinity'),
           timestamp_hash_extended(COALESCE({{ moment }}, '-infinity'),
           COALESCE(hashtext(time_text COLLATE "C"), 0) #
           {# NUMERIC is slow to cast, may be too large for it, and its own hash ignores the sign. #}
           COALESCE(CASE WHEN pg_typeof(value) = pg_typeof(CAST(0 AS NUMERIC))
                         THEN hash_numeric_extended(CAST(value AS NUMERIC), CASE WHEN value < 0 THEN 1 ELSE 0 END)
                         ELSE hashfloat8extended(CAST(value AS DOUBLE PRECISION), 0) END, 2)))))
       )) AS checksum,
{% else %}
{% set is_timed = has_time() %}
{% set is_by_day %}DATE_PART('hour', taken_at) BETWEEN 8 AND 19{% endset %}
       {{ checksum(["person_id", "visit_id", "taken_on", "taken_at", "time_text", "value"]) }} AS checksum,
{% endif %}
       SUM(CASE WHEN {{ is_timed }} THEN 1 ELSE {{ is_written_in(range(24)) }} END) AS n_timed,
       SUM(CASE WHEN {{ is_by_day }} THEN 1 ELSE {{ is_written_in(range(8, 20)) }} END) AS n_day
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
GROUP BY {{ grouped_as_spelled(key.texts) }}, {{ grouped }}
){% endset %}
SELECT {{ key.test_key() }} AS test_key, {{ of_texts(["lab_code"]) }} AS code_key,
       lab_source AS source, lab_code AS code, lab_unit AS unit, stored_code, stored_unit,
       source_vocabulary_id, source_name, concept_id, kind, n_rows, n_timed, n_day, checksum
{% for limit, beyond in [("range_low", "n_below"), ("range_high", "n_above")] %}
       {# An absurd limit is no limit. #}
       , CASE WHEN {{ is_in_reach(limit) }} THEN CAST({{ limit | name }} AS DOUBLE PRECISION) END AS {{ limit | name }}
       , CASE WHEN {{ limit | name }} IS NULL OR {{ is_in_reach(limit) }} THEN {{ beyond | name }} ELSE 0 END AS {{ beyond | name }}
{% endfor %}
FROM {{ key.keyed(counted, lookup) }} AS counted
