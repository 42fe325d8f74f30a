{# A measured value: finite, and no stand-in for "none", such as 9999999 or -999. #}
{% macro is_measured() %}
(
    (value > -999 AND value < 99999)
    OR (ABS(value) < 1e30 AND value NOT IN (-999, -9999)
        AND FLOOR(ABS(value)) NOT IN (99999, 999999, 9999999, 99999999, 999999999, 9999999999))
)
{%- endmacro %}

{% macro is_exact() %}(is_censored = 0 AND {{ is_measured() }}){% endmacro %}

{# The interpolated percentile of distinct values, where `up_to` of the `total` results are at most `value`. #}
{% macro percentile(percent) %}
{% set place %}(CAST({{ percent / 100 }} AS DOUBLE PRECISION) * (total - 1)){% endset %}
{% set lower %}MIN(CASE WHEN up_to > FLOOR({{ place }}) THEN value END){% endset %}
{% set upper %}MIN(CASE WHEN up_to > CEIL({{ place }}) THEN value END){% endset %}
{{ lower }} + ({{ upper }} - {{ lower }}) * MIN({{ place }} - FLOOR({{ place }}))
{%- endmacro %}
