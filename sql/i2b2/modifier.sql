-- One row per modifier and text value that the diagnoses have, and name of that modifier.
{% from "i2b2/prefix.sql" import prefix %}
SELECT DISTINCT used.modifier_cd, tval_char, COALESCE(name_char, '') AS name
FROM (
    SELECT DISTINCT COALESCE(modifier_cd, '@') AS modifier_cd, COALESCE(tval_char, '') AS tval_char
    FROM {{ cdm.observation_fact }} AS f
    WHERE {{ prefix("concept_cd") }} IN ({{ prefixes }})
) AS used
LEFT JOIN {{ cdm.modifier_dimension }} AS m ON m.modifier_cd = used.modifier_cd
