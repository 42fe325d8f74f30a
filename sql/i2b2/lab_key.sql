{# What identifies a local test in i2b2, in the terms of omop/lab_key. #}
{% from "common/hash.sql" import of_texts %}
{% from "common/labs/rules.sql" import is_given %}
{% from "common/text.sql" import as_spelled, or_empty %}
{% from "i2b2/prefix.sql" import prefix %}

{% set texts = ["concept_cd", "units_cd"] %}
{% set ids = [] %}

{# Whether a fact has a value. Modifier rows repeat a fact, so they are no results. #}
{% macro is_result() %}
(COALESCE(modifier_cd, '@') = '@' AND (valtype_cd IN ('N', 'T') OR (valtype_cd IS NULL AND nval_num IS NOT NULL)))
{%- endmacro %}

{# `term_units` are the rows of i2b2/term_unit. #}
{% macro keyed(rows, term_units, as_stored=[]) %}(
SELECT f.*, {{ prefix("concept_cd") }} AS lab_source, concept_cd{{ as_spelled() }} AS lab_code,
    CAST(NULL AS VARCHAR) AS source_vocabulary_id, CAST(NULL AS VARCHAR) AS source_name,
{% if "unit" in as_stored %}
    {{ or_empty("units_cd") }}{{ as_spelled() }} AS lab_unit,
{% else %}
    CASE WHEN {{ is_given("units_cd") }} THEN units_cd{{ as_spelled() }}
         ELSE COALESCE(term.unit, ''){{ as_spelled() }} END AS lab_unit,
{% endif %}
    concept_cd AS stored_code, COALESCE(units_cd, '') AS stored_unit
FROM {{ rows }} AS f
{% if "unit" not in as_stored %}
LEFT JOIN {{ term_units }} AS term ON term.code = concept_cd{{ as_spelled() }}
{% endif %}
){% endmacro %}

{# The source is a part of the code. #}
{% macro test_key() %}{{ of_texts(["lab_code", "lab_unit"]) }}{% endmacro %}
