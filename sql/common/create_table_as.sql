-- A temporary table of a query's rows.
CREATE TEMPORARY TABLE {{ table }} AS
{{ query }}
