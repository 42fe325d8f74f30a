-- One row per living person with an observation period: when the last one ends, and when they were last seen.
{% from "common/diagnoses/dates.sql" import day with context %}
SELECT periods.end_date, visits.last_visit, conditions.last_condition
FROM (
    SELECT person_id, MAX({{ day(["observation_period_end_date"]) }}) AS end_date
    FROM {{ cdm.observation_period }} AS o GROUP BY person_id
) AS periods
LEFT JOIN (
    SELECT person_id, MAX({{ day(["visit_end_date", "visit_start_date"]) }}) AS last_visit
    FROM {{ cdm.visit_occurrence }} AS v GROUP BY person_id
) AS visits ON visits.person_id = periods.person_id
LEFT JOIN (
    SELECT person_id, MAX({{ day(["condition_start_date"]) }}) AS last_condition
    FROM {{ cdm.condition_occurrence }} AS c GROUP BY person_id
) AS conditions ON conditions.person_id = periods.person_id
LEFT JOIN (SELECT DISTINCT person_id FROM {{ cdm.death }} AS d) AS dead ON dead.person_id = periods.person_id
WHERE dead.person_id IS NULL
