-- One row per table that holds an ontology.
SELECT DISTINCT c_table_name AS name FROM {{ cdm.table_access }} AS a WHERE c_table_name IS NOT NULL
