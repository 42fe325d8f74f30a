-- Removes each row whose key arrives.
DELETE FROM {{ table }} AS s
WHERE EXISTS (SELECT 1 FROM {{ rows }} AS a WHERE {% include "common/writeback/same_key.sql" %})
