-- One row: 1 if the vocabulary has any LOINC concept.
SELECT COUNT(*) AS n FROM (SELECT 1 AS one FROM {{ cdm.concept }} AS c WHERE vocabulary_id = 'LOINC' LIMIT 1) AS any_loinc
