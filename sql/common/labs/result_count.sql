-- One row per source, code, unit, mapped concept and normal range: how many results of each kind.
{% from "common/labs/rules.sql" import is_exact %}
SELECT source, code, unit, concept_id, range_low, range_high,
       COUNT(*) AS n_rows,
       SUM(is_exact) AS n_results,
       SUM(is_censored) AS n_censored,
       SUM(CASE WHEN is_censored = 0 AND value IS NOT NULL THEN 1 - is_exact ELSE 0 END) AS n_sentinels,
       SUM(CASE WHEN is_censored = 0 AND value IS NULL THEN has_text ELSE 0 END) AS n_text,
       SUM(CASE WHEN taken_at <> CAST(CAST(taken_at AS DATE) AS TIMESTAMP) THEN is_exact ELSE 0 END) AS n_timed,
       SUM(CASE WHEN DATE_PART('hour', taken_at) BETWEEN 8 AND 19 THEN is_exact ELSE 0 END) AS n_day,
       SUM(is_below * is_exact) AS n_below,
       SUM(is_above * is_exact) AS n_above
FROM (
    SELECT r.*, CASE WHEN {{ is_exact() }} THEN 1 ELSE 0 END AS is_exact FROM (
{{ lab_result }}
    ) AS r
) AS result
GROUP BY source, code, unit, concept_id, range_low, range_high
