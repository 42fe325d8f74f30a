-- One row per concept of a visit and year in which such a visit began, which is 0 where it is not known.
SELECT DISTINCT COALESCE(concept_id, 0) AS concept_id, COALESCE(CAST(DATE_PART('year', start_date) AS BIGINT), 0) AS year
FROM (
{{ visit }}
) AS v
