-- One row per reason why a fact is no lab result.
SELECT reason, COUNT(*) AS n_rows
FROM (
    SELECT CASE WHEN COALESCE(modifier_cd, '@') <> '@' THEN 'modifier row'
                WHEN valtype_cd IN ('N', 'T') OR (valtype_cd IS NULL AND nval_num IS NOT NULL) THEN NULL
                ELSE 'fact without a number or text' END AS reason
    FROM {{ cdm.observation_fact }} AS f
) AS fact
WHERE reason IS NOT NULL
GROUP BY reason
