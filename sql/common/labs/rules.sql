{% from "common/hash.sql" import of_row %}
{% from "common/text.sql" import as_spelled %}

{# Finite, and neither so large nor so near zero that a float cannot hold its square. #}
{% macro is_in_reach(number) %}({{ number | name }} = 0 OR ABS({{ number | name }}) BETWEEN 1e-100 AND 1e30){% endmacro %}

{# Not censored, in reach, and no stand-in for "none", such as 9999999 or -999. #}
{% macro is_exact() %}
{# For `= 0`, PostgreSQL would expect one row in 200. #}
(is_censored <> 1 AND (
    (value > 1e-100 AND value < 99999)
    OR ({{ is_in_reach("value") }} AND value NOT IN (-999, -9999)
        AND FLOOR(ABS(value)) NOT IN (99999, 999999, 9999999, 99999999, 999999999, 9999999999))
))
{%- endmacro %}

{# Whether a result's text gives only a bound, as `<5` does. Its first character spares most texts the search. #}
{% macro is_bound(column) %}
{% set text %}{{ column | name }}{{ as_spelled() }}{% endset %}
{% set first %}SUBSTRING(LTRIM({{ text }}), 1, 1){% endset %}
{% set signs = "<>≤≥≦≧＜＞" | list %}
(({{ text }} >= ':' OR {{ text }} < '0') AND {{ first }} IN ({{ signs + "=&LlMmGg" | list }}) AND (
    {{ first }} IN ({{ signs }})
    OR SUBSTRING(LTRIM({{ text }}), 1, 2) IN ('=<', '=>')
    OR UPPER(SUBSTRING(LTRIM({{ text }}), 1, 4)) IN ('&LT;', '&GT;')
    OR UPPER(SUBSTRING(LTRIM({{ text }}), 1, 9)) IN ('LESS THAN', 'MORE THAN', 'GREATER T')
))
{%- endmacro %}

{# Neither null, blank nor `@`, which is i2b2's null. A text that starts with a letter is spared the trimming. #}
{% macro is_given(column) %}
({{ column | name }}{{ as_spelled() }} >= 'A' OR TRIM({{ column | name }}){{ as_spelled() }} NOT IN ('', '@'))
{%- endmacro %}

{# Text columns for a SELECT, and for its GROUP BY. Where texts keep their collation, their hash tells spellings apart. #}
{% macro spelled_columns(columns) %}
{% for column in columns %}{{ column | name }}{{ as_spelled() }} AS {{ column | name }}{% if not loop.last %}, {% endif %}{% endfor %}
{% endmacro %}
{% macro grouped_as_spelled(columns) %}
{% for column in columns %}{{ column | name }}{{ as_spelled() }}{% if not loop.last %}, {% endif %}{% endfor %}
{% if not as_spelled() %}, {{ of_row(columns) }}{% endif %}
{% endmacro %}
