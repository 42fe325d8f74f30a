{# Joins a result to `lab_mapping`. What is said of its own unit comes before what is said of every unit. #}
{% macro joined(mapping, source, code, unit) %}
{% for alias in ["in_unit", "any_unit"] %}
LEFT JOIN {{ mapping }} AS {{ alias | name }}
    ON {{ alias | name }}.source = {{ source }} AND {{ alias | name }}.code = {{ code }}
    AND {% if loop.first %}in_unit.unit = {{ unit }}{% else %}any_unit.unit IS NULL{% endif +%}
{% endfor %}
{% endmacro %}

{% macro mapped(column) %}CASE WHEN in_unit.code IS NULL THEN any_unit.{{ column | name }} ELSE in_unit.{{ column | name }} END{% endmacro %}
