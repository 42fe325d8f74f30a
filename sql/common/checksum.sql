-- One row that changes when any row of a query is added, changed or removed.
{% from "common/summed_hash.sql" import checksum %}
SELECT COUNT(*) AS n, {{ checksum(columns) }} AS checksum
FROM (
{{ query }}
) AS checked
