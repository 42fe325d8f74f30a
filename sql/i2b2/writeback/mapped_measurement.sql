-- One row per fact with a value, after the LOINC code and concept that were approved for its code and unit.
{% import "i2b2/lab_key.sql" as key %}
{% from "common/writeback/mapping.sql" import joined, mapped %}
SELECT
    {{ mapped("loinc") }} AS loinc,
    COALESCE({{ mapped("concept_id") }}, 0) AS measurement_concept_id,
{% for column in columns %}
    f.{{ column | name }}{% if not loop.last %},{% endif +%}
{% endfor %}
FROM {{ key.keyed(facts, lookup) }} AS f
{{ joined(mapping, "lab_source" | name, "lab_code" | name, "lab_unit" | name) }}
WHERE {{ key.is_result() }}
