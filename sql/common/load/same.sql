{# Whether a stored and an arriving row agree in some columns. As text, nulls match and engines can still hash-join. #}
{% macro same(stored, arriving, names) %}
{% for column in columns if column.name in names %}
    {% if not loop.first %}AND {% endif %}
    COALESCE(CAST(CAST({{ stored | name }}.{{ spelled[column.name] | name }} AS {{ column.type }}) AS VARCHAR), '')
        = COALESCE(CAST({{ arriving | name }}.{{ column.name | name }} AS VARCHAR), '')
{% endfor %}
{% endmacro %}

{# Rows without their key are told apart only by their content. #}
{% macro has_key(arriving) %}{{ arriving | name }}.{{ key[0] | name }} IS NOT NULL{% endmacro %}

{# The arriving rows; where several files have a key, those of the last one. #}
{% macro latest() %}
(
    SELECT * FROM (
        SELECT a.*, MAX(file_number) OVER (PARTITION BY {{ key | names }}) AS last_file FROM {{ arriving }} AS a
    ) AS a
    WHERE file_number = last_file{% if key != columns.names %} OR NOT {{ has_key("a") }}{% endif +%}
)
{% endmacro %}
