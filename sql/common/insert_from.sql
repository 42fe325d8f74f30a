-- Appends every row of another table.
INSERT INTO {{ table }} ({{ columns | names }})
SELECT {{ columns | names }} FROM {{ rows }} AS arriving_row
