-- One row that changes when any row of a query is added, changed or removed.
{% from "common/hash.sql" import checksum with context %}
SELECT COUNT(*) AS n, {{ checksum(columns) }} AS checksum
FROM (
{{ query }}
) AS checked
