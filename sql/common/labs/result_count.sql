-- One row per test as it is stored, mapped concept and normal range: how many results of each kind, and their checksum.
-- The key is looked up once a group.
{% import layout + "/lab_key.sql" as key %}
{% from "common/labs/rules.sql" import grouped_as_spelled, is_exact, is_in_reach, spelled_columns %}
{% from "common/labs/clock.sql" import written_hour %}
{% from "common/labs/tally.sql" import is_by_day, is_timed, result_checksum %}
{% from "common/hash.sql" import of_texts %}
{% macro count_if(condition, hours) %}
SUM(CASE WHEN {{ condition }} THEN 1
         WHEN time_text IS NULL THEN 0
         WHEN written_hour IN ({% for hour in hours %}{{ "%02d" % hour }}{% if not loop.last %}, {% endif %}{% endfor %}) THEN 1
         ELSE 0 END)
{%- endmacro %}
{% set grouped = (key.ids + ["concept_id", "range_low", "range_high", "kind"]) | names %}
{% set counted %}(
SELECT {{ spelled_columns(key.texts) }}, {{ grouped }},
       COUNT(*) AS n_rows,
       SUM(is_below) AS n_below,
       SUM(is_above) AS n_above,
       {{ result_checksum }} AS checksum,
       {{ count_if(is_timed, range(24)) }} AS n_timed,
       {{ count_if(is_by_day, range(8, 20)) }} AS n_day
FROM (
    SELECT r.*, {{ written_hour() }} AS written_hour,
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
