-- One row: the versions that the warehouse states, and how much of LOINC it has.
SELECT (SELECT MAX(cdm_version) FROM {{ cdm.cdm_source }} AS s) AS cdm_version,
       (SELECT MAX(vocabulary_version) FROM {{ cdm.vocabulary }} AS v WHERE vocabulary_id = 'None') AS vocabulary_version,
       (SELECT COUNT(*) FROM {{ cdm.concept }} AS c WHERE vocabulary_id = 'LOINC' AND standard_concept = 'S') AS loinc_concepts
