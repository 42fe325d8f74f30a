-- Records that a results table has been brought to today's format.
UPDATE {{ formats }} AS stored SET format_version = arriving.format_version
FROM (SELECT {{ table.name }} AS table_name, {{ table.format_version }} AS format_version) AS arriving
WHERE stored.table_name = arriving.table_name
