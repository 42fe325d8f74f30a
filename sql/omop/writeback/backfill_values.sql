{# One row per backfilled measurement that should hold other concepts than it does. One that someone else has mapped since is theirs. #}
{% import "omop/lab_key.sql" as key %}
{% from "common/writeback/mapping.sql" import mapped %}
(
SELECT
    measurement_id AS {{ spelled.measurement_id | name }},
    new_id AS {{ spelled.measurement_concept_id | name }},
    new_source_id AS {{ spelled.get("measurement_source_concept_id", "unused") | name }}
FROM (
    SELECT
        m.measurement_id, m.measurement_concept_id AS old_id, m.measurement_source_concept_id AS old_source_id,
        CASE WHEN b.step IN ({{ undone }}) THEN b.concept_id ELSE COALESCE({{ mapped("concept_id") }}, b.concept_id) END AS new_id,
        CASE WHEN m.measurement_source_concept_id <> 0 AND ours.concept_id IS NULL THEN m.measurement_source_concept_id
             WHEN b.step IN ({{ undone }}) THEN b.source_concept_id
             ELSE COALESCE({{ mapped("source_concept_id") }}, b.source_concept_id) END AS new_source_id
    FROM {% include "omop/writeback/mapped_rows.sql" %}
    JOIN {{ backfilled }} AS b ON b.measurement_id = m.measurement_id AND b.code = {{ key.code() }} AND b.unit = {{ key.unit() }}
    LEFT JOIN (SELECT DISTINCT code, concept_id FROM {{ decision }} AS d WHERE decision = 'approved') AS approved
        ON approved.code = b.code AND approved.concept_id = m.measurement_concept_id
    LEFT JOIN {{ local_concept }} AS ours ON ours.concept_id = m.measurement_source_concept_id AND ours.code = b.code
    WHERE COALESCE(m.measurement_concept_id, 0) = 0 OR approved.code IS NOT NULL
) AS compared
WHERE old_id IS DISTINCT FROM new_id OR old_source_id IS DISTINCT FROM new_source_id
)
