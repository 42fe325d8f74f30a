-- One more column, null in every row.
ALTER TABLE {{ table }} ADD COLUMN {{ column.name | name }} {{ column.type }}
