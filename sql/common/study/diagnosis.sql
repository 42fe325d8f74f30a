-- One row per person, visit and code, with numbers in place of text.
SELECT d.person_id, d.known_date, d.onset_date, c.code_number,
       CASE d.visit_type {% for name in visit_types %}WHEN {{ name }} THEN {{ loop.index0 }} {% endfor %}ELSE {{ visit_types | length }} END AS type_number
FROM {{ visit_code }} AS d
JOIN {{ code }} AS c ON c.vocabulary_id = d.vocabulary_id AND c.code = d.code
