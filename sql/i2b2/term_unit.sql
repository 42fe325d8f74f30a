{# One row per concept code whose terms agree on a unit. Those that we wrote only repeat what a mapping said. #}
{% from "common/labs/rules.sql" import is_given %}
{% from "common/text.sql" import as_spelled %}
{% set opening = "<NormalUnits>" %}
{% set longest = 200 %}
(
{% if ontologies %}
SELECT code, MIN(unit) AS unit
FROM (
    SELECT code, TRIM(
        {%- for _ in xml_spellings %}REPLACE({% endfor %}SUBSTRING(onwards, 1, NULLIF(POSITION('</' IN onwards), 0) - 1)
        {%- for spelling, text in xml_spellings.items() %}, {{ spelling }}, {{ text }}){% endfor -%}
    ){{ as_spelled() }} AS unit
    FROM (
{% for ontology in ontologies %}
        {%+ if not loop.first %}UNION ALL {% endif %}SELECT
            COALESCE(NULLIF(t.c_basecode, ''){{ as_spelled() }}, d.concept_cd{{ as_spelled() }}) AS code,
            SUBSTRING(c_metadataxml, POSITION({{ opening }} IN c_metadataxml) + {{ opening | length }}, {{ longest }}) AS onwards
        FROM {{ ontology }} AS t
        LEFT JOIN {{ dimension }} AS d ON d.concept_path = t.c_dimcode AND COALESCE(t.c_basecode, '') = ''
        WHERE POSITION({{ opening }} IN c_metadataxml) > 0 AND COALESCE(t.sourcesystem_cd, '') NOT LIKE 'omop-gram%'
{% endfor %}
    ) AS described
) AS term
WHERE {{ is_given("unit") }}
GROUP BY code
HAVING MIN(unit) = MAX(unit)
{% else %}
SELECT CAST('' AS VARCHAR) AS code, CAST('' AS VARCHAR) AS unit
{% endif %}
)
