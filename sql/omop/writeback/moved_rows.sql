-- One row per measurement that is in one of the groups of `moves`, with what it holds and what it is to hold.
{% import "omop/lab_key.sql" as key %}
{% set claimed %}{% include "omop/writeback/with_claim.sql" %}{% endset %}
SELECT
    m.measurement_id, COALESCE(m.stored_code, '') AS code, m.stored_unit AS unit,
    a.concept_id, a.source_concept_id, a.new_id, a.new_source_id, a.step, a.new_step
FROM {{ key.keyed(claimed, lookup) }} AS m
JOIN {{ moves }} AS a ON a.source = m.lab_source AND a.code = m.lab_code AND a.unit = m.lab_unit
{% for ours, theirs in [
    ("concept_id", "measurement_concept_id"), ("source_concept_id", "measurement_source_concept_id"),
    ("step", "step"), ("earlier_id", "earlier_id"), ("earlier_source_id", "earlier_source_id")
] %}
    AND COALESCE(a.{{ ours | name }}, -1) = COALESCE(m.{{ theirs | name }}, -1)
{% endfor %}
