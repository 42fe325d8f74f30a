-- One row: how often cdm_source bears a name.
SELECT COUNT(*) AS n FROM {{ cdm.cdm_source }} AS s WHERE cdm_source_name = {{ name }}
