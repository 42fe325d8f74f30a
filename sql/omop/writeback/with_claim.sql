{# Each measurement, with the step that backfilled it and what it held before. A later load may give its id to another result. #}
{% from "common/text.sql" import as_spelled %}
(
SELECT f.*, b.step, b.concept_id AS earlier_id, b.source_concept_id AS earlier_source_id
FROM {{ facts }} AS f
LEFT JOIN {{ backfilled }} AS b ON b.measurement_id = f.measurement_id
    AND b.code = COALESCE(f.measurement_source_value, ''){{ as_spelled() }}
    AND b.unit = COALESCE(f.unit_source_value, ''){{ as_spelled() }}
)
