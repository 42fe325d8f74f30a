-- Gives a new column its value in the rows that were there before it.
UPDATE {{ table }} AS stored SET {{ column.name | name }} = arriving.filling
FROM (SELECT CAST({{ value }} AS {{ column.type }}) AS filling) AS arriving
WHERE stored.{{ column.name | name }} IS NULL
