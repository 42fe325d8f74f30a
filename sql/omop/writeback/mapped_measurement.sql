-- One row per measurement, with the approved concept in place of the stored one.
{% import "omop/lab_key.sql" as key %}
{% from "common/writeback/mapping.sql" import joined, mapped %}
SELECT
{% for column in columns %}
{% if column == "measurement_concept_id" %}
    COALESCE({{ mapped("concept_id") }}, m.measurement_concept_id)
{%- elif column == "measurement_source_concept_id" %}
    CASE WHEN m.source_vocabulary_id = 'omop-gram' OR COALESCE(m.measurement_source_concept_id, 0) = 0
         THEN COALESCE({{ mapped("source_concept_id") }}, m.measurement_source_concept_id)
         ELSE m.measurement_source_concept_id END
{%- else %}
    m.{{ column | name }}
{%- endif %} AS {{ column | name }}{% if not loop.last %},{% endif +%}
{% endfor %}
FROM {{ key.keyed(facts, lookup) }} AS m
{{ joined(mapping, "lab_source" | name, "lab_code" | name, "lab_unit" | name) }}
