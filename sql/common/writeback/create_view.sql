-- A view of a query's rows.
CREATE OR REPLACE VIEW {{ view }} AS
{{ query }}
