-- One row per fact with a value, after the LOINC code and concept that were approved for its code and unit.
{% from "common/writeback/mapping.sql" import joined, mapped %}
{% from "i2b2/prefix.sql" import prefix %}
{% set unit %}COALESCE(f.units_cd, ''){% endset %}
{% set code %}f.concept_cd{% endset %}
SELECT
    {{ mapped("loinc") }} AS loinc,
    COALESCE({{ mapped("concept_id") }}, 0) AS measurement_concept_id,
{% for column in columns %}
    f.{{ column | name }}{% if not loop.last %},{% endif +%}
{% endfor %}
FROM {{ facts }} AS f
{{ joined(mapping, prefix("concept_cd"), code, unit) }}
WHERE COALESCE(f.modifier_cd, '@') = '@' AND (f.valtype_cd IN ('N', 'T') OR f.nval_num IS NOT NULL)
