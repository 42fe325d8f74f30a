-- One row per concept asked for and each of the given ancestors that it has.
SELECT descendant_concept_id AS concept_id, ancestor_concept_id AS ancestor_id
FROM {{ cdm.concept_ancestor }} AS a
WHERE ancestor_concept_id IN ({{ ancestors }}) AND descendant_concept_id IN ({{ values }})
