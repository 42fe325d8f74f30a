-- One row: how many patients, deaths, observation periods and visits with a diagnosis are stored.
SELECT n_people, n_deaths, n_periods, n_visits
FROM (SELECT COUNT(*) AS n_people, COUNT(death_date) AS n_deaths FROM {{ patient }} AS p) AS people
CROSS JOIN (SELECT COUNT(*) AS n_periods FROM {{ patient_period }} AS o) AS periods
CROSS JOIN (SELECT COUNT(DISTINCT visit_id) AS n_visits FROM {{ visit_code }} AS c WHERE visit_type <> 'none') AS visits
