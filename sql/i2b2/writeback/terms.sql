-- The rows of an ontology or of concept_dimension that we added, or whose code ends in a LOINC code asked for.
SELECT * FROM {{ rows }} AS r WHERE sourcesystem_cd IN ({{ marks }})
UNION ALL
SELECT * FROM {{ rows }} AS r
WHERE COALESCE(sourcesystem_cd, '') NOT IN ({{ marks }})
  AND TRIM(SUBSTRING({{ code_column | name }}, POSITION(':' IN {{ code_column | name }}) + 1, 50)) IN ({{ loincs }})
