-- One row per exact result, of all tests or some: `only` or `without` these `test_key`s; `up_to` or `after` a `code_key`.
{% from "common/hash.sql" import of_texts %}
{% from "common/labs/rules.sql" import is_exact %}
SELECT test_key, person_id, visit_id, CAST(value AS DOUBLE PRECISION) AS value
FROM (
{{ lab_result }}
) AS result
WHERE {{ is_exact() }}
{% if only | default %}
  AND test_key IN ({{ only }})
{% endif %}
{% if without | default %}
  AND test_key NOT IN ({{ without }})
{% endif %}
{% if up_to is defined %}
  AND {{ of_texts(["code"]) }} <= {{ up_to }}
{% elif after is defined %}
  AND {{ of_texts(["code"]) }} > {{ after }}
{% endif %}
