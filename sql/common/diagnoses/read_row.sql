-- One row per diagnosis row and code (a pair has two), with its visit and, if it is left out, the reason.
{% macro month(alias) %}DATE_PART('year', {{ alias | name }}.coded_on) * 12 + DATE_PART('month', {{ alias | name }}.coded_on){% endmacro %}
WITH stay AS (
    SELECT visit_id, person_id, MIN(start_date) AS start_date, MIN(visit_type) AS visit_type,
           MAX(CASE WHEN end_date > start_date THEN end_date ELSE start_date END) AS end_date
    FROM {{ visit }} AS v WHERE start_date IS NOT NULL
    GROUP BY visit_id, person_id
), linked AS (
    SELECT d.source_table, d.person_id, t.vocabulary_id, t.code, t.code_if_icd10, t.place,
           COALESCE(d.coded_on, s.start_date) AS coded_on,
           -- Rows with no valid visit share one made-up visit a day, numbered minus YYYYMMDD.
           COALESCE(s.visit_id, -CAST(DATE_PART('year', d.coded_on) * 10000 + DATE_PART('month', d.coded_on) * 100
                                      + DATE_PART('day', d.coded_on) AS BIGINT)) AS visit_id,
           COALESCE(s.end_date, d.coded_on) AS visit_date,
           COALESCE(s.visit_type, 'none') AS visit_type,
           CASE WHEN t.reason IS NOT NULL THEN t.reason
                WHEN p.person_id IS NULL THEN 'person is not in the warehouse'
                WHEN COALESCE(d.coded_on, s.start_date) IS NULL THEN 'no date' END AS reason
    FROM {{ diagnosis_row }} AS d
    JOIN {{ term }} AS t
        ON {% for column in key %}t.{{ column | name }} = d.{{ column | name }}{% if not loop.last %} AND {% endif %}{% endfor %}

    LEFT JOIN stay AS s ON s.visit_id = d.visit_id AND s.person_id = d.person_id
    LEFT JOIN {{ patient }} AS p ON p.person_id = d.person_id
)
{% if not any_ambiguous %}
SELECT source_table, place, person_id, visit_id, visit_date, visit_type, coded_on, vocabulary_id, code, reason FROM linked
{% else %}
-- A code that both ICD revisions have follows the visit's other codes, or else that month's in the whole warehouse.
, in_visit AS (
    SELECT person_id, visit_id, MIN(vocabulary_id) AS vocabulary_id
    FROM linked WHERE vocabulary_id IN ('ICD9CM', 'ICD10CM')
    GROUP BY person_id, visit_id HAVING MIN(vocabulary_id) = MAX(vocabulary_id)
), in_month AS (
    SELECT {{ month("l") }} AS month_number,
           CASE WHEN 100 * SUM(CASE WHEN vocabulary_id = 'ICD9CM' THEN 1 ELSE 0 END) >= 99 * COUNT(*) THEN 'ICD9CM'
                WHEN 100 * SUM(CASE WHEN vocabulary_id = 'ICD9CM' THEN 1 ELSE 0 END) <= COUNT(*) THEN 'ICD10CM'
           END AS vocabulary_id
    FROM linked AS l WHERE vocabulary_id IN ('ICD9CM', 'ICD10CM')
    GROUP BY {{ month("l") }}
), settled AS (
    SELECT l.*, COALESCE(l.vocabulary_id, v.vocabulary_id, m.vocabulary_id) AS settled_id
    FROM linked AS l
    LEFT JOIN in_visit AS v ON v.person_id = l.person_id AND v.visit_id = l.visit_id
    LEFT JOIN in_month AS m ON m.month_number = {{ month("l") }}
)
SELECT source_table, place, person_id, visit_id, visit_date, visit_type, coded_on, settled_id AS vocabulary_id,
       CASE WHEN vocabulary_id IS NULL AND settled_id = 'ICD10CM' THEN code_if_icd10 ELSE code END AS code,
       COALESCE(reason, CASE WHEN settled_id IS NULL THEN 'could be ICD-9 or ICD-10' END) AS reason
FROM settled
{% endif %}
