-- One row per name of a concept code that may be a LOINC code.
SELECT DISTINCT concept_cd AS code, name_char AS name
FROM {{ cdm.concept_dimension }} AS c
WHERE UPPER(concept_cd) LIKE '%LOINC:%' OR UPPER(concept_cd) LIKE 'LN:%' OR UPPER(concept_cd) LIKE 'LNC:%'
