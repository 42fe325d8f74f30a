-- Appends each arriving row whose key is not there yet.
{% set names = columns | map(attribute="name") | list %}
INSERT INTO {{ table }} ({{ names | names }})
SELECT {{ names | names }} FROM {{ rows }} AS a
WHERE NOT EXISTS (SELECT 1 FROM {{ table }} AS s WHERE {% include "common/writeback/same_key.sql" %})
