-- One row per person.
SELECT p.person_id,
       MIN(CASE gender_concept_id WHEN 8532 THEN 'F' WHEN 8507 THEN 'M' END) AS sex,
       MIN(COALESCE(year_of_birth, CAST(DATE_PART('year', birth_datetime) AS BIGINT))) AS birth_year,
       MIN(COALESCE(d.death_date, CAST(d.death_datetime AS DATE))) AS death_date
FROM {{ cdm.person }} AS p
LEFT JOIN {{ cdm.death }} AS d ON d.person_id = p.person_id
WHERE p.person_id IS NOT NULL
GROUP BY p.person_id
