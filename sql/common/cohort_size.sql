-- One row: how many entries a cohort has.
SELECT COUNT(*) AS n FROM {{ cohort }} AS c WHERE {{ column | name }} = {{ id }}
