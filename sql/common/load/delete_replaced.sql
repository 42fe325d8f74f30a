-- Removes each stored row whose key arrives with other content.
{% from "common/load/same.sql" import same, has_key, latest with context %}
DELETE FROM {{ table }} AS s
WHERE EXISTS (SELECT 1 FROM {{ arriving }} AS a WHERE {{ has_key("a") }} AND {{ same("s", "a", key) }})
  AND NOT EXISTS (SELECT 1 FROM {{ latest() }} AS a WHERE {{ same("s", "a", columns.names) }})
