-- Adds each arriving row that is not stored yet.
{% from "common/load/same.sql" import same, latest with context %}
INSERT INTO {{ table }} ({% for name in columns.names %}{{ spelled[name] | name }}{% if not loop.last %}, {% endif %}{% endfor %})
SELECT {{ columns.names | names }} FROM {{ latest() }} AS a
WHERE NOT EXISTS (SELECT 1 FROM {{ table }} AS s WHERE {{ same("s", "a", columns.names) }})
