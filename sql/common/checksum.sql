-- One row that changes when any row of a query is added, changed or removed.
SELECT COUNT(*) AS n, CAST(SUM(
{% if engine == "postgresql" %}
    hash_record_extended(ROW({{ columns | names }}), 0)
{% else %}
    HASH({{ columns | names }})
{% endif %}
) AS VARCHAR) AS checksum
FROM (
{{ query }}
) AS checked
