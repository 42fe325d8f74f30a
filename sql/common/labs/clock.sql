{# The time of day of a result: its timestamp's or, where that is missing or midnight, what `time_text` says. #}

{% macro has_time() %}taken_at <> CAST(CAST(taken_at AS DATE) AS TIMESTAMP){% endmacro %}

{% macro shape(text) %}TRANSLATE({{ text }}, '012345678', '999999999'){% endmacro %}

{# `time_text` as HH:MM:SS, or something else if it is no time. Nothing is cast, so that no text can fail the query. #}
{% macro written_time() %}
{% set text %}TRIM(time_text){% endset %}
{% set colon %}POSITION(':' IN time_text){% endset %}
{% set hour %}REPLACE(SUBSTRING('  ' || time_text, {{ colon }}, 2), ' ', '0'){% endset %}
{% set of_twelve %}NULLIF(POSITION({{ hour }} IN '12 01 02 03 04 05 06 07 08 09 10 11'), 0){% endset %}
CASE WHEN time_text LIKE '__:__:__' THEN REPLACE(time_text, ' ', '0')
     WHEN time_text LIKE '__:__' THEN REPLACE(time_text, ' ', '0') || ':00'
     {# As in `8:30`, `2:30:00 PM` and `2020-01-01T14:30:00.000Z`. #}
     WHEN {{ colon }} > 1 THEN
         COALESCE(SUBSTRING(
             CASE RIGHT(UPPER(REPLACE({{ text }}, '.', '')), 2)
                 WHEN 'AM' THEN '00 01 02 03 04 05 06 07 08 09 10 11'
                 WHEN 'PM' THEN '12 13 14 15 16 17 18 19 20 21 22 23' END, {{ of_twelve }}, 2
         ), {{ hour }})
         || SUBSTRING(time_text, {{ colon }}, 3)
         || CASE WHEN time_text LIKE '%:__:__%' THEN SUBSTRING(time_text, {{ colon }} + 3, 3) ELSE ':00' END
     {# As in HL7's `1430` and `143000`, and in `14.30` and `14h30`. #}
     WHEN {{ shape(text) }} IN ('9999', '999999', '99.99', '99.99.99', '99h99') THEN
         {% set digits %}REPLACE(REPLACE({{ text }}, '.', ''), 'h', '') || '00'{% endset %}
         SUBSTRING({{ text }}, 1, 2) || ':' || SUBSTRING({{ digits }}, 3, 2) || ':' || SUBSTRING({{ digits }}, 5, 2)
     WHEN {{ shape(text) }} IN ('999', '9.99', '9h99') THEN '0' || SUBSTRING({{ text }}, 1, 1) || ':' || RIGHT({{ text }}, 2) || ':00'
     END
{%- endmacro %}

{# The hour of `time_text` as two characters, where it stands in for the timestamp's time. Midnight is no time. #}
{% macro written_hour() %}
CASE WHEN time_text IS NULL OR {{ has_time() }} THEN NULL ELSE SUBSTRING(NULLIF({{ written_time() }}, '00:00:00'), 1, 2) END
{%- endmacro %}
