-- One row per concept asked for by id, or else by LOINC code.
SELECT * FROM {{ cdm.concept }} AS c
WHERE {% if ids %}concept_id IN ({{ ids }}){% else %}vocabulary_id = 'LOINC' AND concept_code IN ({{ codes }}){% endif %}
