-- One row per person. A death with a placeholder in the far future has not happened; one with any other has.
{% from "common/diagnoses/dates.sql" import day, birth_year, year_of_birth with context %}
SELECT p.person_id,
       MIN(CASE gender_concept_id WHEN 8532 THEN 'F' WHEN 8507 THEN 'M' END) AS sex,
       MIN(COALESCE({{ birth_year("year_of_birth" | name) }}, {{ year_of_birth("birth_datetime") }})) AS birth_year,
       MIN({{ day(["death_date", "death_datetime"]) }}) AS death_date,
       MAX(CASE WHEN d.person_id IS NULL OR COALESCE(death_date, CAST(death_datetime AS DATE)) >= {{ real.far_future }}
                THEN 0 ELSE 1 END) AS is_marked_dead
FROM {{ cdm.person }} AS p
LEFT JOIN {{ cdm.death }} AS d ON d.person_id = p.person_id
WHERE p.person_id IS NOT NULL
GROUP BY p.person_id
