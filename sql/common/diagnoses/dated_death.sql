-- One row per patient. One who is marked dead without a date counts as dead from their last record.
SELECT p.person_id, birth_year, sex, COALESCE(death_date, CASE WHEN is_marked_dead = 1 THEN seen.end_date END) AS death_date
FROM {{ patient }} AS p
LEFT JOIN {{ seen }} AS seen ON seen.person_id = p.person_id
