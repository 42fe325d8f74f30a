-- One row per visit. `kinds` holds each kind's concepts.
{% from "common/diagnoses/dates.sql" import day with context %}
SELECT visit_occurrence_id AS visit_id, person_id, visit_concept_id AS concept_id,
       {{ day(["visit_start_date", "visit_start_datetime", "visit_end_date", "visit_end_datetime"]) }} AS start_date,
       {{ day(["visit_end_date", "visit_end_datetime"]) }} AS end_date,
       CASE {% for kind, concepts in kinds.items() %}WHEN visit_concept_id IN ({{ concepts }}) THEN {{ kind }} {% endfor %}
            ELSE 'other' END AS visit_type
FROM {{ cdm.visit_occurrence }} AS v
