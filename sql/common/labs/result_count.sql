-- One row per test, mapped concept and normal range: how many results of each kind, and their checksum.
{% from "common/labs/rules.sql" import is_exact, test_key with context %}
{% from "common/hash.sql" import checksum with context %}
SELECT test_key, source, code, unit, concept_id, range_low, range_high, kind,
       COUNT(*) AS n_rows,
       COUNT(CASE WHEN taken_at <> CAST(CAST(taken_at AS DATE) AS TIMESTAMP) THEN 1 END) AS n_timed,
       COUNT(CASE WHEN DATE_PART('hour', taken_at) BETWEEN 8 AND 19 THEN 1 END) AS n_day,
       SUM(is_below) AS n_below,
       SUM(is_above) AS n_above,
       {{ checksum(["person_id", "visit_id", "taken_on", "taken_at", "value"]) }} AS checksum
FROM (
    SELECT r.*, {{ test_key() }} AS test_key,
           CASE WHEN {{ is_exact() }} THEN {{ kinds.index("n_results") }}
                WHEN is_censored = 1 THEN {{ kinds.index("n_censored") }}
                WHEN value IS NOT NULL THEN {{ kinds.index("n_sentinels") }}
                WHEN has_text = 1 THEN {{ kinds.index("n_text") }}
                ELSE {{ kinds.index("n_empty") }} END AS kind
    FROM (
{{ lab_result }}
    ) AS r
) AS result
GROUP BY test_key, source, code, unit, concept_id, range_low, range_high, kind
