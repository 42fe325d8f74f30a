{% macro of_row(columns) %}hash_record_extended(ROW({{ columns | names }}), 0){% endmacro %}

{# Each text's hash seeds the next, so no row is built. #}
{% macro of_texts(columns) %}
{% for column in columns %}hashtextextended({{ column | name }}, {% endfor %}0{% for column in columns %}){% endfor %}
{% endmacro %}
