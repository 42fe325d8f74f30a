{# What identifies a local test in OMOP, for extraction, write-back and the view alike. #}
{% from "common/hash.sql" import of_texts %}
{% from "common/labs/rules.sql" import is_given %}
{% from "common/text.sql" import as_spelled, or_empty %}

{# The stored columns that the key follows from. Rows may be grouped by them before they are `keyed`. #}
{% set texts = ["measurement_source_value", "unit_source_value"] %}
{% set ids = ["measurement_source_concept_id", "unit_concept_id"] %}

{# A concept that the vocabulary lacks goes by its id, so that two such are never pooled. #}
{% macro code_of(concept, id) %}
COALESCE(NULLIF(TRIM({{ concept | name }}.concept_code), ''), 'concept ' || CAST({{ id | name }} AS VARCHAR))
{%- endmacro %}

{#
Measurements, each with the key of its local test: `lab_source`, `lab_code` (null if it has none) and `lab_unit`.
`stored_code` and `stored_unit` are the source values alone. A part that is `as_stored` in every row needs no look-up,
and `issuers` narrows that of source concepts to the vocabularies that are known to be in use.
#}
{% macro keyed(rows, concepts, as_stored=[], issuers=none) %}(
SELECT m.*,
{% if "source" in as_stored and "code" in as_stored %}
    CAST('' AS VARCHAR) AS lab_source,
{% else %}
    issuer.vocabulary_id AS source_vocabulary_id, issuer.concept_name AS source_name,
    COALESCE(NULLIF(NULLIF(issuer.vocabulary_id, 'None'), 'omop-gram'), '') AS lab_source,
{% endif %}
{% if "code" in as_stored %}
    measurement_source_value{{ as_spelled() }} AS lab_code,
{% else %}
    CASE WHEN {{ is_given("measurement_source_value") }} THEN measurement_source_value{{ as_spelled() }}
         WHEN measurement_source_concept_id <> 0 THEN {{ code_of("issuer", "measurement_source_concept_id") }}{{ as_spelled() }}
         END AS lab_code,
{% endif %}
{% if "unit" in as_stored %}
    {{ or_empty("unit_source_value") }}{{ as_spelled() }} AS lab_unit,
{% else %}
    CASE WHEN {{ is_given("unit_source_value") }} THEN unit_source_value{{ as_spelled() }}
         WHEN unit_concept_id <> 0 THEN {{ code_of("unit_concept", "unit_concept_id") }}{{ as_spelled() }}
         {# Spaces alone stay as they are stored, as in the textbook query. #}
         WHEN TRIM(unit_source_value) = '' THEN unit_source_value{{ as_spelled() }}
         ELSE '' END AS lab_unit,
{% endif %}
    measurement_source_value AS stored_code, COALESCE(unit_source_value, '') AS stored_unit
FROM {{ rows }} AS m
{% if not ("source" in as_stored and "code" in as_stored) %}
LEFT JOIN {{ concepts }} AS issuer ON issuer.concept_id = m.measurement_source_concept_id AND issuer.concept_id <> 0
    {%+ if issuers is not none %}AND COALESCE(issuer.vocabulary_id, '') IN ({{ issuers }}){% endif +%}
{% endif %}
{% if "unit" not in as_stored %}
LEFT JOIN {{ concepts }} AS unit_concept ON unit_concept.concept_id = m.unit_concept_id
    AND (unit_concept.domain_id = 'Unit' OR unit_concept.vocabulary_id = 'UCUM')
{% endif %}
){% endmacro %}

{# A number for the key of a `keyed` row: engines sort and group it several times as fast as three texts. #}
{% macro test_key(as_stored=[]) %}
{% set sourceless = of_texts(["lab_code", "lab_unit"]) %}
{% if "source" in as_stored %}
{{ sourceless }}
{%- else %}
CASE WHEN lab_source = '' THEN {{ sourceless }} ELSE {{ of_texts(["lab_code", "lab_unit", "lab_source"]) }} END
{%- endif %}
{% endmacro %}
