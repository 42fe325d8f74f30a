-- One row: how many rows a source has, and how many of them fill a column. What `replay` restores is not counted.
SELECT COUNT(*) AS n_rows, COUNT({{ column | name if column else 1 }}) AS n_filled
FROM {{ cdm[table] }} AS source
{% if table == "concept" %}
WHERE concept_id < {{ first_local_concept }}
{% elif table == "concept_relationship" %}
WHERE concept_id_1 < {{ first_local_concept }} AND concept_id_2 < {{ first_local_concept }}
{% elif table == "concept_dimension" %}
WHERE COALESCE(sourcesystem_cd, '') NOT IN ({{ our_marks }})
{% endif %}
