-- One row per patient in a saved query's patient set.
SELECT DISTINCT patient_num AS person_id
FROM {{ cdm.qt_patient_set_collection }} AS s
WHERE result_instance_id = {{ set_id }} AND patient_num IS NOT NULL
