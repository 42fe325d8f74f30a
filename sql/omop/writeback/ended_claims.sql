{# Of the moved rows, those that an earlier backfill has no claim on any more. #}
(SELECT measurement_id, code, unit FROM {{ moved }} AS m WHERE step <> COALESCE(new_step, 0))
