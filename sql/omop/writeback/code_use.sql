-- One row per source, code and unit of the lab results, and per unit and concepts as they are stored.
{% import "omop/lab_key.sql" as key %}
{% from "common/labs/rules.sql" import grouped_as_spelled, spelled_columns %}
{% set of_claim = ["step", "earlier_id", "earlier_source_id"] if backfilled else [] %}
{% set ids = key.ids + ["measurement_concept_id"] + of_claim %}
{% set facts = cdm.measurement %}
{% set counted %}(
    SELECT {{ spelled_columns(key.texts) }}, {{ ids | names }}, COUNT(*) AS n_rows
    FROM {% if backfilled %}{% include "omop/writeback/with_claim.sql" %}{% else %}{{ facts }}{% endif %} AS m
    GROUP BY {{ grouped_as_spelled(key.texts) }}, {{ ids | names }}
){% endset %}
SELECT
    lab_source AS source, COALESCE(lab_code, '') AS code, lab_unit AS unit, stored_unit, n_rows,
    measurement_concept_id AS concept_id, measurement_source_concept_id AS source_concept_id,
{% for column in of_claim %}
    {{ column | name }},
{% endfor %}
    {# A concept that the vocabulary lacks may be a good one, unless its id is local. #}
    CASE WHEN COALESCE(measurement_concept_id, 0) = 0 OR measurement_concept_id > 2000000000 THEN 1
         WHEN held.concept_id IS NULL THEN 0
         WHEN held.vocabulary_id = 'LOINC' AND held.standard_concept = 'S'
              AND COALESCE(TRIM(held.invalid_reason), '') = '' THEN 0
         ELSE 1 END AS lacks_loinc
FROM {{ key.keyed(counted, lookup) }} AS m
LEFT JOIN {{ cdm.concept }} AS held ON held.concept_id = m.measurement_concept_id
