-- One row per fact with a value, in the columns of omop/lab_result. Modifier rows repeat a fact, so they are no results.
{% from "i2b2/prefix.sql" import prefix %}
{% from "common/labs/rules.sql" import as_spelled, or_empty with context %}
SELECT
    {{ prefix("concept_cd") }} AS source,
    concept_cd{{ as_spelled() }} AS code,
    {{ or_empty("units_cd") }}{{ as_spelled() }} AS unit,
    CAST(0 AS BIGINT) AS concept_id,
    patient_num AS person_id,
    encounter_num AS visit_id,
    CAST(start_date AS DATE) AS taken_on,
    start_date AS taken_at,
    CASE WHEN COALESCE(valtype_cd, 'N') = 'N' THEN nval_num END AS value,
    CASE WHEN valtype_cd = 'T' THEN CASE WHEN SUBSTRING(LTRIM(tval_char), 1, 1) IN ('<', '>') THEN 1 ELSE 0 END
         WHEN tval_char = 'E' THEN 0  -- Nearly all, which spares them the next line's work.
         WHEN UPPER(TRIM(COALESCE(tval_char, ''))) IN ('', 'E', 'EQ', '=', '@') THEN 0
         ELSE 1 END AS is_censored,
    CASE WHEN valtype_cd = 'T' AND tval_char <> '' THEN 1 ELSE 0 END AS has_text,
    CASE WHEN valueflag_cd IN ('L', 'LL') THEN 1 ELSE 0 END AS is_below,
    CASE WHEN valueflag_cd IN ('H', 'HH') THEN 1 ELSE 0 END AS is_above,
    CAST(NULL AS DOUBLE PRECISION) AS range_low,
    CAST(NULL AS DOUBLE PRECISION) AS range_high
FROM {{ cdm.observation_fact }} AS f
WHERE COALESCE(modifier_cd, '@') = '@' AND (valtype_cd IN ('N', 'T') OR (valtype_cd IS NULL AND nval_num IS NOT NULL))
