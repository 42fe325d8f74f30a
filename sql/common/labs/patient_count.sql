-- One row per source, code and unit: the patients and visits with an exact result.
{% from "common/labs/rules.sql" import is_exact %}
SELECT source, code, unit, COUNT(DISTINCT person_id) AS n_patients, COUNT(DISTINCT visit_id) AS n_visits
FROM (
    SELECT DISTINCT source, code, unit, person_id, visit_id FROM (
{{ lab_result }}
    ) AS result
    WHERE {{ is_exact() }}
) AS seen
GROUP BY source, code, unit
