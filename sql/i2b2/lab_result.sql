-- One row per fact with a value, in the columns of omop/lab_result.
{% import "i2b2/lab_key.sql" as key %}
{% from "common/labs/rules.sql" import is_bound %}
SELECT
    {{ key.test_key() }} AS test_key, lab_source AS source, lab_code AS code, lab_unit AS unit,
    {{ key.texts | names }},
    CAST(NULL AS BIGINT) AS concept_id,  -- Not 0, which is unmapped: i2b2 maps codes by their paths.
    patient_num AS person_id,
    encounter_num AS visit_id,
    CAST(start_date AS DATE) AS taken_on,
    start_date AS taken_at,
    CAST(NULL AS VARCHAR) AS time_text,
    CASE WHEN COALESCE(valtype_cd, 'N') = 'N' THEN nval_num END AS value,
    CASE WHEN valueflag_cd IN ('<', '>') THEN 1  -- HL7's flags for a result beyond the instrument's scale.
         WHEN tval_char = 'E' THEN 0  -- Nearly all, which spares them the work below.
         WHEN {{ is_bound("tval_char") }} THEN 1
         WHEN valtype_cd = 'T' THEN 0
         WHEN UPPER(TRIM(tval_char)) IN ('L', 'LE', 'LT', 'G', 'GE', 'GT', 'NE', '!=') THEN 1
         ELSE 0 END AS is_censored,
    CASE WHEN valtype_cd = 'T' AND tval_char <> '' THEN 1 ELSE 0 END AS has_text,
    CASE WHEN valueflag_cd IN ('L', 'LL') THEN 1 ELSE 0 END AS is_below,
    CASE WHEN valueflag_cd IN ('H', 'HH') THEN 1 ELSE 0 END AS is_above,
    CAST(NULL AS DOUBLE PRECISION) AS range_low,
    CAST(NULL AS DOUBLE PRECISION) AS range_high
FROM {{ key.keyed(cdm.observation_fact, lookup, as_stored) }} AS f
WHERE {{ key.is_result() }}
