{# Of the moved rows, those whose concepts change, under the names that `measurement` has for its columns. #}
(
SELECT
    measurement_id AS {{ spelled.measurement_id | name }},
    new_id AS {{ spelled.measurement_concept_id | name }},
    new_source_id AS {{ spelled.get("measurement_source_concept_id", "unused") | name }}
FROM {{ moved }} AS m
WHERE COALESCE(concept_id, -1) <> COALESCE(new_id, -1) OR COALESCE(source_concept_id, -1) <> COALESCE(new_source_id, -1)
)
