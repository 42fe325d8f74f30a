{# The body of a DO block. PostgreSQL replaces a view only with the same columns; else it is made anew, with its grants. #}
DECLARE grants text; dependents text;
BEGIN
{% include "common/writeback/create_view.sql" %};
EXCEPTION WHEN invalid_table_definition THEN
SELECT string_agg(format(
    'GRANT %s ON %s TO %s', privilege_type, CAST(v.oid AS regclass),
    CASE grantee WHEN 0 THEN 'PUBLIC' ELSE CAST(CAST(grantee AS regrole) AS text) END
), '; ') INTO grants
FROM pg_class AS v, aclexplode(v.relacl) WHERE v.oid = to_regclass({{ view_name }});
BEGIN
DROP VIEW {{ view }};
EXCEPTION WHEN dependent_objects_still_exist THEN
GET STACKED DIAGNOSTICS dependents = PG_EXCEPTION_DETAIL;
RAISE dependent_objects_still_exist USING MESSAGE = format(
    '%s must be made anew, since its table now has other columns or types, but %s. Nothing was changed. '
    || 'Drop what depends on it, run this again, and then create that again.',
    {{ view_name }}, replace(dependents, chr(10), ', and ')
);
END;
{% include "common/writeback/create_view.sql" %};
EXECUTE COALESCE(grants, '');
END
