-- One row: the name that the warehouse gives itself, or empty text.
SELECT COALESCE(MAX(cdm_source_name), '') AS source_name FROM {{ cdm.cdm_source }} AS s
