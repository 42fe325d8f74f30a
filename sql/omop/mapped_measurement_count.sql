-- One row: how many measurements have a standard concept.
SELECT COUNT(*) AS n FROM {{ cdm.measurement }} AS m WHERE measurement_concept_id <> 0
