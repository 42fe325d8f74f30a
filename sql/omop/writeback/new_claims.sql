{# Of the moved rows, those that this backfill fills, with what they hold now. #}
(
SELECT new_step AS step, measurement_id, concept_id, source_concept_id, code, unit
FROM {{ moved }} AS m WHERE new_step <> COALESCE(m.step, 0)
)
