{# Dates without their placeholders. `real` says which those are; import these macros with context. #}

{# The day of the first of the columns that holds a real one. #}
{% macro day(columns) %}
{% if columns | length > 1 %}COALESCE({% endif %}
{% for column in columns %}
{% set value %}CAST({{ column | name }} AS DATE){% endset %}
CASE WHEN {{ value }} BETWEEN {{ real.first }} AND {{ real.last }}
{% if real.placeholders %}
     AND {{ value }} NOT IN ({{ real.placeholders }})
{% endif %}
     THEN {{ value }} END{% if not loop.last %},{% endif %}
{% endfor %}
{% if columns | length > 1 %}){% endif %}
{% endmacro %}

{% macro birth_year(year) %}
CASE WHEN {{ year }} BETWEEN {{ real.first_birth_year }} AND {{ real.last_birth_year }}
      AND {{ year }} NOT IN ({{ real.placeholder_birth_years }}) THEN CAST({{ year }} AS BIGINT) END
{% endmacro %}

{% macro year_of_birth(column) %}
{% set year %}DATE_PART('year', {{ column | name }}){% endset %}
{{ birth_year(year) }}
{% endmacro %}
