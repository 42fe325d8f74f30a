-- One row per source, code and unit of the facts with a value, and per unit as it is stored.
{% import "i2b2/lab_key.sql" as key %}
{% from "common/labs/rules.sql" import grouped_as_spelled, spelled_columns %}
{% set counted %}(
    SELECT {{ spelled_columns(key.texts) }}, COUNT(*) AS n_rows
    FROM {{ cdm.observation_fact }} AS f
    WHERE {{ key.is_result() }} AND concept_cd <> ''
    GROUP BY {{ grouped_as_spelled(key.texts) }}
){% endset %}
SELECT lab_source AS source, lab_code AS code, lab_unit AS unit, stored_unit, n_rows,
       0 AS concept_id, 0 AS source_concept_id, 0 AS lacks_loinc
FROM {{ key.keyed(counted, lookup) }} AS r
