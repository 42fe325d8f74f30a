-- One row: how many rows a table has.
SELECT COUNT(*) AS n FROM {{ table }} AS counted
