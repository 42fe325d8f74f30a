-- One row: how many periods there are, and how many periods and deaths lack a date.
SELECT n_periods, n_open, n_undated
FROM (SELECT COUNT(*) AS n_periods, COUNT(CASE WHEN start_date IS NULL OR end_date IS NULL THEN 1 END) AS n_open FROM {{ period }} AS o) AS periods
CROSS JOIN (SELECT COUNT(*) AS n_undated FROM {{ patient }} AS p WHERE is_marked_dead = 1 AND death_date IS NULL) AS deaths
