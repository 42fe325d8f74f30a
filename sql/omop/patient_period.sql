-- One row per observation period. Either end may be unknown.
{% from "common/diagnoses/dates.sql" import day with context %}
SELECT person_id, start_date, end_date
FROM (
    SELECT person_id, {{ day(["observation_period_start_date"]) }} AS start_date,
           {{ day(["observation_period_end_date"]) }} AS end_date
    FROM {{ cdm.observation_period }} AS o
) AS recorded
WHERE person_id IS NOT NULL AND (start_date <= end_date OR start_date IS NULL OR end_date IS NULL)
GROUP BY person_id, start_date, end_date
