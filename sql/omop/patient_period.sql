-- One row per observation period.
SELECT DISTINCT person_id, observation_period_start_date AS start_date, observation_period_end_date AS end_date
FROM {{ cdm.observation_period }} AS o
WHERE observation_period_start_date <= observation_period_end_date AND person_id IS NOT NULL
