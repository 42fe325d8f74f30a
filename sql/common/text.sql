{# The text, or '' for null. #}
{% macro or_empty(column) %}COALESCE({{ column | name }}, ''){% endmacro %}

{# After a text, so that `g/L` is not `G/L` even if its column ignores case. Empty where the engine has no such clause. #}
{% macro as_spelled() %}{% endmacro %}
