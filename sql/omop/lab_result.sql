-- One row per lab result. Numbers have their stored type, which may be NUMERIC: cast them before calculating.
{% import "omop/lab_key.sql" as key %}
{% from "common/labs/rules.sql" import is_bound, is_in_reach %}
{# To compare a NUMERIC with a float, PostgreSQL casts it, and fails if it is out of reach. #}
{% macro comparable(number) %}
{% if has_mixed_numbers %}CASE WHEN {{ is_in_reach(number) }} THEN {{ number | name }} END{% else %}{{ number | name }}{% endif %}
{% endmacro %}
SELECT
    {{ key.test_key(as_stored) }} AS test_key, lab_source AS source, lab_code AS code, lab_unit AS unit,
    {{ (key.texts + key.ids) | names }},
    COALESCE(measurement_concept_id, 0) AS concept_id,
    person_id,
    visit_occurrence_id AS visit_id,
    measurement_date AS taken_on,
    measurement_datetime AS taken_at,
    measurement_time AS time_text,
    value_as_number AS value,
    CASE WHEN operator_concept_id NOT IN (0, 4172703) AND value_as_number IS NOT NULL THEN 1  -- 4172703 is '='
         WHEN value_source_value IS NULL THEN 0
         WHEN {{ is_bound("value_source_value") }} THEN 1
         ELSE 0 END AS is_censored,
    CASE WHEN value_as_concept_id <> 0 OR value_source_value <> '' THEN 1 ELSE 0 END AS has_text,
    CASE WHEN {{ comparable("value_as_number") }} < {{ comparable("range_low") }} THEN 1 ELSE 0 END AS is_below,
    CASE WHEN {{ comparable("value_as_number") }} > {{ comparable("range_high") }} THEN 1 ELSE 0 END AS is_above,
    range_low,
    range_high
FROM {{ key.keyed(cdm.measurement, lookup, as_stored, issuers) }} AS m
