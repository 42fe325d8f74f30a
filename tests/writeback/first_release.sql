-- Lab mappings, written by omop-gram in UTF-8 (script format 1). All of it takes effect, or none.
BEGIN;

-- An empty schema.
CREATE SCHEMA IF NOT EXISTS "omop_gram";

-- An empty table, unless it is there.
CREATE TABLE IF NOT EXISTS "omop_gram"."mapping_step" (
    "step" BIGINT, "run_id" BIGINT, "undoes" BIGINT, "action" VARCHAR, "file" VARCHAR, "backfill" BOOLEAN, "recorded_at" TIMESTAMP
);

-- An empty table, unless it is there.
CREATE TABLE IF NOT EXISTS "omop_gram"."table_format" (
    "table_name" VARCHAR, "format_version" BIGINT
);

-- An empty table, temporary if it has no schema.
CREATE TEMPORARY TABLE "omop_gram_rows" (
    "table_name" VARCHAR,
    "format_version" BIGINT
);

-- Appends the rows that are listed.
INSERT INTO "omop_gram_rows" ("table_name", "format_version") VALUES
    ('table_format', 1);

-- Fails, by way of a cast, if an arriving row's key has gone to another row since this script was written.
SELECT CAST(CASE WHEN COUNT(*) = 0 THEN '0' ELSE 'Out of date: a key in table_format was taken. Write the script again.' END AS INTEGER) AS taken
FROM "omop_gram"."table_format" AS s JOIN "omop_gram_rows" AS a ON s."table_name" = a."table_name"
WHERE CAST(s."table_name" AS VARCHAR) IS DISTINCT FROM a."table_name"
   OR CAST(s."format_version" AS BIGINT) IS DISTINCT FROM a."format_version";

-- Appends each arriving row whose key is not there yet.
INSERT INTO "omop_gram"."table_format" ("table_name", "format_version")
SELECT "table_name", "format_version" FROM "omop_gram_rows" AS a
WHERE NOT EXISTS (SELECT 1 FROM "omop_gram"."table_format" AS s WHERE s."table_name" = a."table_name");

-- Removes a table.
DROP TABLE IF EXISTS "omop_gram_rows";

-- An empty table, temporary if it has no schema.
CREATE TEMPORARY TABLE "omop_gram_rows" (
    "table_name" VARCHAR,
    "format_version" BIGINT
);

-- Appends the rows that are listed.
INSERT INTO "omop_gram_rows" ("table_name", "format_version") VALUES
    ('mapping_step', 1);

-- Fails, by way of a cast, if an arriving row's key has gone to another row since this script was written.
SELECT CAST(CASE WHEN COUNT(*) = 0 THEN '0' ELSE 'Out of date: a key in table_format was taken. Write the script again.' END AS INTEGER) AS taken
FROM "omop_gram"."table_format" AS s JOIN "omop_gram_rows" AS a ON s."table_name" = a."table_name"
WHERE CAST(s."table_name" AS VARCHAR) IS DISTINCT FROM a."table_name"
   OR CAST(s."format_version" AS BIGINT) IS DISTINCT FROM a."format_version";

-- Appends each arriving row whose key is not there yet.
INSERT INTO "omop_gram"."table_format" ("table_name", "format_version")
SELECT "table_name", "format_version" FROM "omop_gram_rows" AS a
WHERE NOT EXISTS (SELECT 1 FROM "omop_gram"."table_format" AS s WHERE s."table_name" = a."table_name");

-- Removes a table.
DROP TABLE IF EXISTS "omop_gram_rows";

-- Fails, by way of a cast, if the ledger has moved on since this script was written.
SELECT CAST(CASE WHEN COUNT(*) <= 1 THEN '0' ELSE 'Out of date: mappings were changed since. Write the script again.' END AS INTEGER) AS moved_on
FROM "omop_gram"."mapping_step" AS s;

-- An empty table, temporary if it has no schema.
CREATE TEMPORARY TABLE "omop_gram_rows" (
    "step" BIGINT,
    "run_id" BIGINT,
    "undoes" BIGINT,
    "action" VARCHAR,
    "file" VARCHAR,
    "backfill" BOOLEAN,
    "recorded_at" TIMESTAMP
);

-- Appends the rows that are listed.
INSERT INTO "omop_gram_rows" ("step", "run_id", "undoes", "action", "file", "backfill", "recorded_at") VALUES
    (1, 0, NULL, 'apply', 'review.csv', TRUE, CAST('2027-01-05 18:02:52.102254' AS TIMESTAMP));

-- Fails, by way of a cast, if an arriving row's key has gone to another row since this script was written.
SELECT CAST(CASE WHEN COUNT(*) = 0 THEN '0' ELSE 'Out of date: a key in mapping_step was taken. Write the script again.' END AS INTEGER) AS taken
FROM "omop_gram"."mapping_step" AS s JOIN "omop_gram_rows" AS a ON s."step" = a."step"
WHERE CAST(s."step" AS BIGINT) IS DISTINCT FROM a."step"
   OR CAST(s."run_id" AS BIGINT) IS DISTINCT FROM a."run_id"
   OR CAST(s."undoes" AS BIGINT) IS DISTINCT FROM a."undoes"
   OR CAST(s."action" AS VARCHAR) IS DISTINCT FROM a."action"
   OR CAST(s."file" AS VARCHAR) IS DISTINCT FROM a."file"
   OR CAST(s."backfill" AS BOOLEAN) IS DISTINCT FROM a."backfill"
   OR CAST(s."recorded_at" AS TIMESTAMP) IS DISTINCT FROM a."recorded_at";

-- Appends each arriving row whose key is not there yet.
INSERT INTO "omop_gram"."mapping_step" ("step", "run_id", "undoes", "action", "file", "backfill", "recorded_at")
SELECT "step", "run_id", "undoes", "action", "file", "backfill", "recorded_at" FROM "omop_gram_rows" AS a
WHERE NOT EXISTS (SELECT 1 FROM "omop_gram"."mapping_step" AS s WHERE s."step" = a."step");

-- Removes a table.
DROP TABLE IF EXISTS "omop_gram_rows";

-- An empty table, unless it is there.
CREATE TABLE IF NOT EXISTS "omop_gram"."mapping_local_concept" (
    "position" BIGINT, "concept_id" BIGINT, "source" VARCHAR, "code" VARCHAR, "unit" VARCHAR
);

-- An empty table, temporary if it has no schema.
CREATE TEMPORARY TABLE "omop_gram_rows" (
    "table_name" VARCHAR,
    "format_version" BIGINT
);

-- Appends the rows that are listed.
INSERT INTO "omop_gram_rows" ("table_name", "format_version") VALUES
    ('mapping_local_concept', 1);

-- Fails, by way of a cast, if an arriving row's key has gone to another row since this script was written.
SELECT CAST(CASE WHEN COUNT(*) = 0 THEN '0' ELSE 'Out of date: a key in table_format was taken. Write the script again.' END AS INTEGER) AS taken
FROM "omop_gram"."table_format" AS s JOIN "omop_gram_rows" AS a ON s."table_name" = a."table_name"
WHERE CAST(s."table_name" AS VARCHAR) IS DISTINCT FROM a."table_name"
   OR CAST(s."format_version" AS BIGINT) IS DISTINCT FROM a."format_version";

-- Appends each arriving row whose key is not there yet.
INSERT INTO "omop_gram"."table_format" ("table_name", "format_version")
SELECT "table_name", "format_version" FROM "omop_gram_rows" AS a
WHERE NOT EXISTS (SELECT 1 FROM "omop_gram"."table_format" AS s WHERE s."table_name" = a."table_name");

-- Removes a table.
DROP TABLE IF EXISTS "omop_gram_rows";

-- An empty table, temporary if it has no schema.
CREATE TEMPORARY TABLE "omop_gram_rows" (
    "position" BIGINT,
    "concept_id" BIGINT,
    "source" VARCHAR,
    "code" VARCHAR,
    "unit" VARCHAR
);

-- Appends the rows that are listed.
INSERT INTO "omop_gram_rows" ("position", "concept_id", "source", "code", "unit") VALUES
    (1, 2100000001, '', 'POOLED', ''),
    (2, 2100000002, '', 'POOLED IN ALL', NULL),
    (3, 2100000003, '', 'SHOWN IN ALL', NULL),
    (4, 2100000004, '', 'ONE UNIT', ''),
    (5, 2100000005, '', 'ONE SCALE', ''),
    (6, 2100000006, '', 'STATED', 'mg/dL'),
    (7, 2100000007, '', 'WRONG UNIT', '');

-- Fails, by way of a cast, if an arriving row's key has gone to another row since this script was written.
SELECT CAST(CASE WHEN COUNT(*) = 0 THEN '0' ELSE 'Out of date: a key in mapping_local_concept was taken. Write the script again.' END AS INTEGER) AS taken
FROM "omop_gram"."mapping_local_concept" AS s JOIN "omop_gram_rows" AS a ON s."position" = a."position"
WHERE CAST(s."position" AS BIGINT) IS DISTINCT FROM a."position"
   OR CAST(s."concept_id" AS BIGINT) IS DISTINCT FROM a."concept_id"
   OR CAST(s."source" AS VARCHAR) IS DISTINCT FROM a."source"
   OR CAST(s."code" AS VARCHAR) IS DISTINCT FROM a."code"
   OR CAST(s."unit" AS VARCHAR) IS DISTINCT FROM a."unit";

-- Appends each arriving row whose key is not there yet.
INSERT INTO "omop_gram"."mapping_local_concept" ("position", "concept_id", "source", "code", "unit")
SELECT "position", "concept_id", "source", "code", "unit" FROM "omop_gram_rows" AS a
WHERE NOT EXISTS (SELECT 1 FROM "omop_gram"."mapping_local_concept" AS s WHERE s."position" = a."position");

-- Removes a table.
DROP TABLE IF EXISTS "omop_gram_rows";

-- An empty table, unless it is there.
CREATE TABLE IF NOT EXISTS "omop_gram"."mapping_decision" (
    "position" BIGINT, "step" BIGINT, "file_row" BIGINT, "concept_id" BIGINT, "source" VARCHAR, "code" VARCHAR, "unit" VARCHAR, "decision" VARCHAR, "loinc" VARCHAR, "name" VARCHAR, "target_name" VARCHAR, "decided_by" VARCHAR, "evidence" VARCHAR, "comment" VARCHAR, "units_in_use" VARCHAR, "vocabulary_version" VARCHAR, "decided_at" TIMESTAMP, "recorded_at" TIMESTAMP
);

-- An empty table, temporary if it has no schema.
CREATE TEMPORARY TABLE "omop_gram_rows" (
    "table_name" VARCHAR,
    "format_version" BIGINT
);

-- Appends the rows that are listed.
INSERT INTO "omop_gram_rows" ("table_name", "format_version") VALUES
    ('mapping_decision', 1);

-- Fails, by way of a cast, if an arriving row's key has gone to another row since this script was written.
SELECT CAST(CASE WHEN COUNT(*) = 0 THEN '0' ELSE 'Out of date: a key in table_format was taken. Write the script again.' END AS INTEGER) AS taken
FROM "omop_gram"."table_format" AS s JOIN "omop_gram_rows" AS a ON s."table_name" = a."table_name"
WHERE CAST(s."table_name" AS VARCHAR) IS DISTINCT FROM a."table_name"
   OR CAST(s."format_version" AS BIGINT) IS DISTINCT FROM a."format_version";

-- Appends each arriving row whose key is not there yet.
INSERT INTO "omop_gram"."table_format" ("table_name", "format_version")
SELECT "table_name", "format_version" FROM "omop_gram_rows" AS a
WHERE NOT EXISTS (SELECT 1 FROM "omop_gram"."table_format" AS s WHERE s."table_name" = a."table_name");

-- Removes a table.
DROP TABLE IF EXISTS "omop_gram_rows";

-- An empty table, temporary if it has no schema.
CREATE TEMPORARY TABLE "omop_gram_rows" (
    "position" BIGINT,
    "step" BIGINT,
    "file_row" BIGINT,
    "concept_id" BIGINT,
    "source" VARCHAR,
    "code" VARCHAR,
    "unit" VARCHAR,
    "decision" VARCHAR,
    "loinc" VARCHAR,
    "name" VARCHAR,
    "target_name" VARCHAR,
    "decided_by" VARCHAR,
    "evidence" VARCHAR,
    "comment" VARCHAR,
    "units_in_use" VARCHAR,
    "vocabulary_version" VARCHAR,
    "decided_at" TIMESTAMP,
    "recorded_at" TIMESTAMP
);

-- Appends the rows that are listed.
INSERT INTO "omop_gram_rows" ("position", "step", "file_row", "concept_id", "source", "code", "unit", "decision", "loinc", "name", "target_name", "decided_by", "evidence", "comment", "units_in_use", "vocabulary_version", "decided_at", "recorded_at") VALUES
    (1, 1, 2, 3004501, '', 'POOLED', '', 'approved', '2345-7', 'Name of POOLED', 'Glucose [Mass/volume] in Serum', 'account reviewer', '', '', '[""]', 'v5.0 27-FEB-26', CAST('2027-01-05 18:02:52.102254' AS TIMESTAMP), CAST('2027-01-05 18:02:52.102254' AS TIMESTAMP)),
    (2, 1, 3, 3004501, '', 'POOLED IN ALL', NULL, 'approved', '2345-7', 'Name of POOLED IN ALL', 'Glucose [Mass/volume] in Serum', 'account reviewer', '', '', '[""]', 'v5.0 27-FEB-26', CAST('2027-01-05 18:02:52.102254' AS TIMESTAMP), CAST('2027-01-05 18:02:52.102254' AS TIMESTAMP)),
    (3, 1, 4, 3004501, '', 'SHOWN IN ALL', NULL, 'approved', '2345-7', 'Name of SHOWN IN ALL', 'Glucose [Mass/volume] in Serum', 'account reviewer', '', '', '["mg/dL", "mmol/L"]', 'v5.0 27-FEB-26', CAST('2027-01-05 18:02:52.102254' AS TIMESTAMP), CAST('2027-01-05 18:02:52.102254' AS TIMESTAMP)),
    (4, 1, 5, 3023103, '', 'ONE UNIT', '', 'approved', '2823-3', 'Name of ONE UNIT', 'Potassium', 'account reviewer', '', '', '[""]', 'v5.0 27-FEB-26', CAST('2027-01-05 18:02:52.102254' AS TIMESTAMP), CAST('2027-01-05 18:02:52.102254' AS TIMESTAMP)),
    (5, 1, 6, 3019550, '', 'ONE SCALE', '', 'approved', '2951-2', 'Name of ONE SCALE', 'Sodium', 'account reviewer', '', '', '[""]', 'v5.0 27-FEB-26', CAST('2027-01-05 18:02:52.102254' AS TIMESTAMP), CAST('2027-01-05 18:02:52.102254' AS TIMESTAMP)),
    (6, 1, 7, 3004501, '', 'STATED', 'mg/dL', 'approved', '2345-7', 'Name of STATED', 'Glucose [Mass/volume] in Serum', 'account reviewer', '', '', '["", "mg/dL"]', 'v5.0 27-FEB-26', CAST('2027-01-05 18:02:52.102254' AS TIMESTAMP), CAST('2027-01-05 18:02:52.102254' AS TIMESTAMP)),
    (7, 1, 8, 3004501, '', 'WRONG UNIT', '', 'approved', '2345-7', 'Name of WRONG UNIT', 'Glucose [Mass/volume] in Serum', 'account reviewer', '', '', '[""]', 'v5.0 27-FEB-26', CAST('2027-01-05 18:02:52.102254' AS TIMESTAMP), CAST('2027-01-05 18:02:52.102254' AS TIMESTAMP)),
    (8, 1, 9, 0, '', 'NO MATCH', '', 'no_match', '', 'Name of NO MATCH', '', 'account reviewer', '', '', '[""]', 'v5.0 27-FEB-26', CAST('2027-01-05 18:02:52.102254' AS TIMESTAMP), CAST('2027-01-05 18:02:52.102254' AS TIMESTAMP));

-- Fails, by way of a cast, if an arriving row's key has gone to another row since this script was written.
SELECT CAST(CASE WHEN COUNT(*) = 0 THEN '0' ELSE 'Out of date: a key in mapping_decision was taken. Write the script again.' END AS INTEGER) AS taken
FROM "omop_gram"."mapping_decision" AS s JOIN "omop_gram_rows" AS a ON s."position" = a."position"
WHERE CAST(s."position" AS BIGINT) IS DISTINCT FROM a."position"
   OR CAST(s."step" AS BIGINT) IS DISTINCT FROM a."step"
   OR CAST(s."file_row" AS BIGINT) IS DISTINCT FROM a."file_row"
   OR CAST(s."concept_id" AS BIGINT) IS DISTINCT FROM a."concept_id"
   OR CAST(s."source" AS VARCHAR) IS DISTINCT FROM a."source"
   OR CAST(s."code" AS VARCHAR) IS DISTINCT FROM a."code"
   OR CAST(s."unit" AS VARCHAR) IS DISTINCT FROM a."unit"
   OR CAST(s."decision" AS VARCHAR) IS DISTINCT FROM a."decision"
   OR CAST(s."loinc" AS VARCHAR) IS DISTINCT FROM a."loinc"
   OR CAST(s."name" AS VARCHAR) IS DISTINCT FROM a."name"
   OR CAST(s."target_name" AS VARCHAR) IS DISTINCT FROM a."target_name"
   OR CAST(s."decided_by" AS VARCHAR) IS DISTINCT FROM a."decided_by"
   OR CAST(s."evidence" AS VARCHAR) IS DISTINCT FROM a."evidence"
   OR CAST(s."comment" AS VARCHAR) IS DISTINCT FROM a."comment"
   OR CAST(s."units_in_use" AS VARCHAR) IS DISTINCT FROM a."units_in_use"
   OR CAST(s."vocabulary_version" AS VARCHAR) IS DISTINCT FROM a."vocabulary_version"
   OR CAST(s."decided_at" AS TIMESTAMP) IS DISTINCT FROM a."decided_at"
   OR CAST(s."recorded_at" AS TIMESTAMP) IS DISTINCT FROM a."recorded_at";

-- Appends each arriving row whose key is not there yet.
INSERT INTO "omop_gram"."mapping_decision" ("position", "step", "file_row", "concept_id", "source", "code", "unit", "decision", "loinc", "name", "target_name", "decided_by", "evidence", "comment", "units_in_use", "vocabulary_version", "decided_at", "recorded_at")
SELECT "position", "step", "file_row", "concept_id", "source", "code", "unit", "decision", "loinc", "name", "target_name", "decided_by", "evidence", "comment", "units_in_use", "vocabulary_version", "decided_at", "recorded_at" FROM "omop_gram_rows" AS a
WHERE NOT EXISTS (SELECT 1 FROM "omop_gram"."mapping_decision" AS s WHERE s."position" = a."position");

-- Removes a table.
DROP TABLE IF EXISTS "omop_gram_rows";

-- An empty table, temporary if it has no schema.
CREATE TEMPORARY TABLE "omop_gram_rows" (
    "vocabulary_id" VARCHAR,
    "vocabulary_name" VARCHAR,
    "vocabulary_reference" VARCHAR,
    "vocabulary_version" VARCHAR,
    "vocabulary_concept_id" BIGINT
);

-- Appends the rows that are listed.
INSERT INTO "omop_gram_rows" ("vocabulary_id", "vocabulary_name", "vocabulary_reference", "vocabulary_version", "vocabulary_concept_id") VALUES
    ('omop-gram', 'Local laboratory codes, mapped with omop-gram', 'omop-gram', '1', 0);

-- Fails, by way of a cast, if an arriving row's key has gone to another row since this script was written.
SELECT CAST(CASE WHEN COUNT(*) = 0 THEN '0' ELSE 'Out of date: a key in vocabulary was taken. Write the script again.' END AS INTEGER) AS taken
FROM "main"."vocabulary" AS s JOIN "omop_gram_rows" AS a ON s."vocabulary_id" = a."vocabulary_id"
WHERE CAST(s."vocabulary_id" AS VARCHAR) IS DISTINCT FROM a."vocabulary_id"
   OR CAST(s."vocabulary_name" AS VARCHAR) IS DISTINCT FROM a."vocabulary_name"
   OR CAST(s."vocabulary_reference" AS VARCHAR) IS DISTINCT FROM a."vocabulary_reference"
   OR CAST(s."vocabulary_version" AS VARCHAR) IS DISTINCT FROM a."vocabulary_version"
   OR CAST(s."vocabulary_concept_id" AS BIGINT) IS DISTINCT FROM a."vocabulary_concept_id";

-- Appends each arriving row whose key is not there yet.
INSERT INTO "main"."vocabulary" ("vocabulary_id", "vocabulary_name", "vocabulary_reference", "vocabulary_version", "vocabulary_concept_id")
SELECT "vocabulary_id", "vocabulary_name", "vocabulary_reference", "vocabulary_version", "vocabulary_concept_id" FROM "omop_gram_rows" AS a
WHERE NOT EXISTS (SELECT 1 FROM "main"."vocabulary" AS s WHERE s."vocabulary_id" = a."vocabulary_id");

-- Removes a table.
DROP TABLE IF EXISTS "omop_gram_rows";

-- An empty table, temporary if it has no schema.
CREATE TEMPORARY TABLE "omop_gram_rows" (
    "valid_start_date" DATE,
    "valid_end_date" DATE,
    "invalid_reason" VARCHAR,
    "concept_id" BIGINT,
    "concept_name" VARCHAR,
    "domain_id" VARCHAR,
    "vocabulary_id" VARCHAR,
    "concept_class_id" VARCHAR,
    "standard_concept" VARCHAR,
    "concept_code" VARCHAR
);

-- Appends the rows that are listed.
INSERT INTO "omop_gram_rows" ("valid_start_date", "valid_end_date", "invalid_reason", "concept_id", "concept_name", "domain_id", "vocabulary_id", "concept_class_id", "standard_concept", "concept_code") VALUES
    (CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL, 2100000001, 'Name of POOLED', 'Measurement', 'omop-gram', 'Undefined', NULL, 'POOLED'),
    (CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL, 2100000002, 'Name of POOLED IN ALL', 'Measurement', 'omop-gram', 'Undefined', NULL, 'POOLED IN ALL'),
    (CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL, 2100000003, 'Name of SHOWN IN ALL', 'Measurement', 'omop-gram', 'Undefined', NULL, 'SHOWN IN ALL'),
    (CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL, 2100000004, 'Name of ONE UNIT', 'Measurement', 'omop-gram', 'Undefined', NULL, 'ONE UNIT'),
    (CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL, 2100000005, 'Name of ONE SCALE', 'Measurement', 'omop-gram', 'Undefined', NULL, 'ONE SCALE'),
    (CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL, 2100000006, 'Name of STATED', 'Measurement', 'omop-gram', 'Undefined', NULL, 'STATED'),
    (CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL, 2100000007, 'Name of WRONG UNIT', 'Measurement', 'omop-gram', 'Undefined', NULL, 'WRONG UNIT');

-- Fails, by way of a cast, if an arriving row's key has gone to another row since this script was written.
SELECT CAST(CASE WHEN COUNT(*) = 0 THEN '0' ELSE 'Out of date: a key in concept was taken. Write the script again.' END AS INTEGER) AS taken
FROM "main"."concept" AS s JOIN "omop_gram_rows" AS a ON s."concept_id" = a."concept_id"
WHERE CAST(s."valid_start_date" AS DATE) IS DISTINCT FROM a."valid_start_date"
   OR CAST(s."valid_end_date" AS DATE) IS DISTINCT FROM a."valid_end_date"
   OR CAST(s."invalid_reason" AS VARCHAR) IS DISTINCT FROM a."invalid_reason"
   OR CAST(s."concept_id" AS BIGINT) IS DISTINCT FROM a."concept_id"
   OR CAST(s."concept_name" AS VARCHAR) IS DISTINCT FROM a."concept_name"
   OR CAST(s."domain_id" AS VARCHAR) IS DISTINCT FROM a."domain_id"
   OR CAST(s."vocabulary_id" AS VARCHAR) IS DISTINCT FROM a."vocabulary_id"
   OR CAST(s."concept_class_id" AS VARCHAR) IS DISTINCT FROM a."concept_class_id"
   OR CAST(s."standard_concept" AS VARCHAR) IS DISTINCT FROM a."standard_concept"
   OR CAST(s."concept_code" AS VARCHAR) IS DISTINCT FROM a."concept_code";

-- Appends each arriving row whose key is not there yet.
INSERT INTO "main"."concept" ("valid_start_date", "valid_end_date", "invalid_reason", "concept_id", "concept_name", "domain_id", "vocabulary_id", "concept_class_id", "standard_concept", "concept_code")
SELECT "valid_start_date", "valid_end_date", "invalid_reason", "concept_id", "concept_name", "domain_id", "vocabulary_id", "concept_class_id", "standard_concept", "concept_code" FROM "omop_gram_rows" AS a
WHERE NOT EXISTS (SELECT 1 FROM "main"."concept" AS s WHERE s."concept_id" = a."concept_id");

-- Removes a table.
DROP TABLE IF EXISTS "omop_gram_rows";

-- An empty table, temporary if it has no schema.
CREATE TEMPORARY TABLE "omop_gram_rows" (
    "concept_id_1" BIGINT,
    "concept_id_2" BIGINT,
    "relationship_id" VARCHAR,
    "valid_start_date" DATE,
    "valid_end_date" DATE,
    "invalid_reason" VARCHAR
);

-- Appends the rows that are listed.
INSERT INTO "omop_gram_rows" ("concept_id_1", "concept_id_2", "relationship_id", "valid_start_date", "valid_end_date", "invalid_reason") VALUES
    (2100000001, 3004501, 'Maps to', CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL),
    (3004501, 2100000001, 'Mapped from', CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL),
    (2100000002, 3004501, 'Maps to', CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL),
    (3004501, 2100000002, 'Mapped from', CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL),
    (2100000003, 3004501, 'Maps to', CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL),
    (3004501, 2100000003, 'Mapped from', CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL),
    (2100000004, 3023103, 'Maps to', CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL),
    (3023103, 2100000004, 'Mapped from', CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL),
    (2100000005, 3019550, 'Maps to', CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL),
    (3019550, 2100000005, 'Mapped from', CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL),
    (2100000006, 3004501, 'Maps to', CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL),
    (3004501, 2100000006, 'Mapped from', CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL),
    (2100000007, 3004501, 'Maps to', CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL),
    (3004501, 2100000007, 'Mapped from', CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL);

-- Fails, by way of a cast, if an arriving row's key has gone to another row since this script was written.
SELECT CAST(CASE WHEN COUNT(*) = 0 THEN '0' ELSE 'Out of date: a key in concept_relationship was taken. Write the script again.' END AS INTEGER) AS taken
FROM "main"."concept_relationship" AS s JOIN "omop_gram_rows" AS a ON s."concept_id_1" = a."concept_id_1" AND s."concept_id_2" = a."concept_id_2" AND s."relationship_id" = a."relationship_id"
WHERE CAST(s."concept_id_1" AS BIGINT) IS DISTINCT FROM a."concept_id_1"
   OR CAST(s."concept_id_2" AS BIGINT) IS DISTINCT FROM a."concept_id_2"
   OR CAST(s."relationship_id" AS VARCHAR) IS DISTINCT FROM a."relationship_id"
   OR CAST(s."valid_start_date" AS DATE) IS DISTINCT FROM a."valid_start_date"
   OR CAST(s."valid_end_date" AS DATE) IS DISTINCT FROM a."valid_end_date"
   OR CAST(s."invalid_reason" AS VARCHAR) IS DISTINCT FROM a."invalid_reason";

-- Appends each arriving row whose key is not there yet.
INSERT INTO "main"."concept_relationship" ("concept_id_1", "concept_id_2", "relationship_id", "valid_start_date", "valid_end_date", "invalid_reason")
SELECT "concept_id_1", "concept_id_2", "relationship_id", "valid_start_date", "valid_end_date", "invalid_reason" FROM "omop_gram_rows" AS a
WHERE NOT EXISTS (SELECT 1 FROM "main"."concept_relationship" AS s WHERE s."concept_id_1" = a."concept_id_1" AND s."concept_id_2" = a."concept_id_2" AND s."relationship_id" = a."relationship_id");

-- Removes a table.
DROP TABLE IF EXISTS "omop_gram_rows";

-- An empty table, temporary if it has no schema.
CREATE TEMPORARY TABLE "omop_gram_rows" (
    "source_code" VARCHAR,
    "source_concept_id" BIGINT,
    "source_vocabulary_id" VARCHAR,
    "source_code_description" VARCHAR,
    "target_concept_id" BIGINT,
    "target_vocabulary_id" VARCHAR,
    "valid_start_date" DATE,
    "valid_end_date" DATE,
    "invalid_reason" VARCHAR
);

-- Appends the rows that are listed.
INSERT INTO "omop_gram_rows" ("source_code", "source_concept_id", "source_vocabulary_id", "source_code_description", "target_concept_id", "target_vocabulary_id", "valid_start_date", "valid_end_date", "invalid_reason") VALUES
    ('POOLED', 2100000001, 'omop-gram', 'Name of POOLED', 3004501, 'LOINC', CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL),
    ('POOLED IN ALL', 2100000002, 'omop-gram', 'Name of POOLED IN ALL', 3004501, 'LOINC', CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL),
    ('SHOWN IN ALL', 2100000003, 'omop-gram', 'Name of SHOWN IN ALL', 3004501, 'LOINC', CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL),
    ('ONE UNIT', 2100000004, 'omop-gram', 'Name of ONE UNIT', 3023103, 'LOINC', CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL),
    ('ONE SCALE', 2100000005, 'omop-gram', 'Name of ONE SCALE', 3019550, 'LOINC', CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL),
    ('STATED', 2100000006, 'omop-gram', 'Name of STATED', 3004501, 'LOINC', CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL),
    ('WRONG UNIT', 2100000007, 'omop-gram', 'Name of WRONG UNIT', 3004501, 'LOINC', CAST('1970-01-01' AS DATE), CAST('2099-12-31' AS DATE), NULL);

-- Fails, by way of a cast, if an arriving row's key has gone to another row since this script was written.
SELECT CAST(CASE WHEN COUNT(*) = 0 THEN '0' ELSE 'Out of date: a key in source_to_concept_map was taken. Write the script again.' END AS INTEGER) AS taken
FROM "main"."source_to_concept_map" AS s JOIN "omop_gram_rows" AS a ON s."source_vocabulary_id" = a."source_vocabulary_id" AND s."source_code" = a."source_code" AND s."target_concept_id" = a."target_concept_id"
WHERE CAST(s."source_code" AS VARCHAR) IS DISTINCT FROM a."source_code"
   OR CAST(s."source_concept_id" AS BIGINT) IS DISTINCT FROM a."source_concept_id"
   OR CAST(s."source_vocabulary_id" AS VARCHAR) IS DISTINCT FROM a."source_vocabulary_id"
   OR CAST(s."source_code_description" AS VARCHAR) IS DISTINCT FROM a."source_code_description"
   OR CAST(s."target_concept_id" AS BIGINT) IS DISTINCT FROM a."target_concept_id"
   OR CAST(s."target_vocabulary_id" AS VARCHAR) IS DISTINCT FROM a."target_vocabulary_id"
   OR CAST(s."valid_start_date" AS DATE) IS DISTINCT FROM a."valid_start_date"
   OR CAST(s."valid_end_date" AS DATE) IS DISTINCT FROM a."valid_end_date"
   OR CAST(s."invalid_reason" AS VARCHAR) IS DISTINCT FROM a."invalid_reason";

-- Appends each arriving row whose key is not there yet.
INSERT INTO "main"."source_to_concept_map" ("source_code", "source_concept_id", "source_vocabulary_id", "source_code_description", "target_concept_id", "target_vocabulary_id", "valid_start_date", "valid_end_date", "invalid_reason")
SELECT "source_code", "source_concept_id", "source_vocabulary_id", "source_code_description", "target_concept_id", "target_vocabulary_id", "valid_start_date", "valid_end_date", "invalid_reason" FROM "omop_gram_rows" AS a
WHERE NOT EXISTS (SELECT 1 FROM "main"."source_to_concept_map" AS s WHERE s."source_vocabulary_id" = a."source_vocabulary_id" AND s."source_code" = a."source_code" AND s."target_concept_id" = a."target_concept_id");

-- Removes a table.
DROP TABLE IF EXISTS "omop_gram_rows";

-- An empty table, unless it is there.
CREATE TABLE IF NOT EXISTS "omop_gram"."lab_mapping" (
    "source" VARCHAR, "code" VARCHAR, "unit" VARCHAR, "loinc" VARCHAR, "concept_id" BIGINT, "source_concept_id" BIGINT
);

-- An empty table, temporary if it has no schema.
CREATE TEMPORARY TABLE "omop_gram_rows" (
    "table_name" VARCHAR,
    "format_version" BIGINT
);

-- Appends the rows that are listed.
INSERT INTO "omop_gram_rows" ("table_name", "format_version") VALUES
    ('lab_mapping', 1);

-- Fails, by way of a cast, if an arriving row's key has gone to another row since this script was written.
SELECT CAST(CASE WHEN COUNT(*) = 0 THEN '0' ELSE 'Out of date: a key in table_format was taken. Write the script again.' END AS INTEGER) AS taken
FROM "omop_gram"."table_format" AS s JOIN "omop_gram_rows" AS a ON s."table_name" = a."table_name"
WHERE CAST(s."table_name" AS VARCHAR) IS DISTINCT FROM a."table_name"
   OR CAST(s."format_version" AS BIGINT) IS DISTINCT FROM a."format_version";

-- Appends each arriving row whose key is not there yet.
INSERT INTO "omop_gram"."table_format" ("table_name", "format_version")
SELECT "table_name", "format_version" FROM "omop_gram_rows" AS a
WHERE NOT EXISTS (SELECT 1 FROM "omop_gram"."table_format" AS s WHERE s."table_name" = a."table_name");

-- Removes a table.
DROP TABLE IF EXISTS "omop_gram_rows";

-- An empty table, unless it is there.
CREATE TABLE IF NOT EXISTS "omop_gram"."mapping_backfilled_row" (
    "step" BIGINT, "measurement_id" BIGINT, "concept_id" BIGINT, "source_concept_id" BIGINT, "code" VARCHAR, "unit" VARCHAR
);

-- An empty table, temporary if it has no schema.
CREATE TEMPORARY TABLE "omop_gram_rows" (
    "table_name" VARCHAR,
    "format_version" BIGINT
);

-- Appends the rows that are listed.
INSERT INTO "omop_gram_rows" ("table_name", "format_version") VALUES
    ('mapping_backfilled_row', 1);

-- Fails, by way of a cast, if an arriving row's key has gone to another row since this script was written.
SELECT CAST(CASE WHEN COUNT(*) = 0 THEN '0' ELSE 'Out of date: a key in table_format was taken. Write the script again.' END AS INTEGER) AS taken
FROM "omop_gram"."table_format" AS s JOIN "omop_gram_rows" AS a ON s."table_name" = a."table_name"
WHERE CAST(s."table_name" AS VARCHAR) IS DISTINCT FROM a."table_name"
   OR CAST(s."format_version" AS BIGINT) IS DISTINCT FROM a."format_version";

-- Appends each arriving row whose key is not there yet.
INSERT INTO "omop_gram"."table_format" ("table_name", "format_version")
SELECT "table_name", "format_version" FROM "omop_gram_rows" AS a
WHERE NOT EXISTS (SELECT 1 FROM "omop_gram"."table_format" AS s WHERE s."table_name" = a."table_name");

-- Removes a table.
DROP TABLE IF EXISTS "omop_gram_rows";

-- Removes each row whose key arrives.
DELETE FROM "omop_gram"."mapping_backfilled_row" AS s
WHERE EXISTS (SELECT 1 FROM (
SELECT
    0 AS step, m.measurement_id, m.measurement_concept_id AS concept_id,
    m.measurement_source_concept_id AS source_concept_id, m.measurement_source_value AS code, COALESCE(m.unit_source_value, '') AS unit
FROM (SELECT "measurement_id" AS "measurement_id", "person_id" AS "person_id", "measurement_concept_id" AS "measurement_concept_id", "value_as_number" AS "value_as_number", CAST("measurement_source_value" AS VARCHAR) AS "measurement_source_value", "measurement_source_concept_id" AS "measurement_source_concept_id", CAST("unit_source_value" AS VARCHAR) AS "unit_source_value", "unit_concept_id" AS "unit_concept_id", CAST(NULL AS DATE) AS "measurement_date", CAST(NULL AS TIMESTAMP) AS "measurement_datetime", CAST(NULL AS VARCHAR) AS "measurement_time", CAST(NULL AS BIGINT) AS "measurement_type_concept_id", CAST(NULL AS BIGINT) AS "operator_concept_id", CAST(NULL AS BIGINT) AS "value_as_concept_id", CAST(NULL AS DOUBLE PRECISION) AS "range_low", CAST(NULL AS DOUBLE PRECISION) AS "range_high", CAST(NULL AS BIGINT) AS "provider_id", CAST(NULL AS BIGINT) AS "visit_occurrence_id", CAST(NULL AS BIGINT) AS "visit_detail_id", CAST(NULL AS VARCHAR) AS "value_source_value" FROM "main"."measurement") AS m
LEFT JOIN (SELECT "concept_id" AS "concept_id", "concept_name" AS "concept_name", "domain_id" AS "domain_id", "vocabulary_id" AS "vocabulary_id", "concept_class_id" AS "concept_class_id", "standard_concept" AS "standard_concept", "concept_code" AS "concept_code", "valid_start_date" AS "valid_start_date", "valid_end_date" AS "valid_end_date", "invalid_reason" AS "invalid_reason" FROM "main"."concept") AS issuer ON issuer.concept_id = m.measurement_source_concept_id AND issuer.concept_id <> 0
LEFT JOIN "omop_gram"."lab_mapping" AS "in_unit"
    ON "in_unit".source = COALESCE(NULLIF(NULLIF(issuer.vocabulary_id, 'None'), 'omop-gram'), '') AND "in_unit".code = m.measurement_source_value
    AND in_unit.unit = COALESCE(m.unit_source_value, '')
LEFT JOIN "omop_gram"."lab_mapping" AS "any_unit"
    ON "any_unit".source = COALESCE(NULLIF(NULLIF(issuer.vocabulary_id, 'None'), 'omop-gram'), '') AND "any_unit".code = m.measurement_source_value
    AND any_unit.unit IS NULL
WHERE COALESCE(m.measurement_concept_id, 0) = 0 AND CASE WHEN in_unit.code IS NULL THEN any_unit."concept_id" ELSE in_unit."concept_id" END IS NOT NULL
) AS a WHERE s."measurement_id" = a."measurement_id" AND s."code" = a."code" AND s."unit" = a."unit");

-- Removes the rows of a table that match.
DELETE FROM "omop_gram"."lab_mapping";

-- An empty table, temporary if it has no schema.
CREATE TEMPORARY TABLE "omop_gram_rows" (
    "source" VARCHAR,
    "code" VARCHAR,
    "unit" VARCHAR,
    "loinc" VARCHAR,
    "concept_id" BIGINT,
    "source_concept_id" BIGINT
);

-- Appends the rows that are listed.
INSERT INTO "omop_gram_rows" ("source", "code", "unit", "loinc", "concept_id", "source_concept_id") VALUES
    ('', 'POOLED', '', '2345-7', 3004501, 2100000001),
    ('', 'POOLED IN ALL', NULL, '2345-7', 3004501, 2100000002),
    ('', 'SHOWN IN ALL', NULL, '2345-7', 3004501, 2100000003),
    ('', 'ONE UNIT', '', '2823-3', 3023103, 2100000004),
    ('', 'ONE SCALE', '', '2951-2', 3019550, 2100000005),
    ('', 'STATED', 'mg/dL', '2345-7', 3004501, 2100000006),
    ('', 'WRONG UNIT', '', '2345-7', 3004501, 2100000007);

-- Appends every row of another table.
INSERT INTO "omop_gram"."lab_mapping" ("source", "code", "unit", "loinc", "concept_id", "source_concept_id")
SELECT "source", "code", "unit", "loinc", "concept_id", "source_concept_id" FROM "omop_gram_rows" AS arriving_row;

-- Removes a table.
DROP TABLE IF EXISTS "omop_gram_rows";

-- A view of a query's rows.
CREATE OR REPLACE VIEW "omop_gram"."mapped_measurement" AS
-- One row per measurement, with the approved concept in place of the stored one.
SELECT
    m."measurement_id" AS "measurement_id",
    m."person_id" AS "person_id",
    COALESCE(CASE WHEN in_unit.code IS NULL THEN any_unit."concept_id" ELSE in_unit."concept_id" END, m.measurement_concept_id) AS "measurement_concept_id",
    m."value_as_number" AS "value_as_number",
    m."measurement_source_value" AS "measurement_source_value",
    CASE WHEN issuer.vocabulary_id = 'omop-gram' OR COALESCE(m.measurement_source_concept_id, 0) = 0
         THEN COALESCE(CASE WHEN in_unit.code IS NULL THEN any_unit."source_concept_id" ELSE in_unit."source_concept_id" END, m.measurement_source_concept_id)
         ELSE m.measurement_source_concept_id END AS "measurement_source_concept_id",
    m."unit_source_value" AS "unit_source_value",
    m."unit_concept_id" AS "unit_concept_id"
FROM (SELECT "measurement_id" AS "measurement_id", "person_id" AS "person_id", "measurement_concept_id" AS "measurement_concept_id", "value_as_number" AS "value_as_number", CAST("measurement_source_value" AS VARCHAR) AS "measurement_source_value", "measurement_source_concept_id" AS "measurement_source_concept_id", CAST("unit_source_value" AS VARCHAR) AS "unit_source_value", "unit_concept_id" AS "unit_concept_id", CAST(NULL AS DATE) AS "measurement_date", CAST(NULL AS TIMESTAMP) AS "measurement_datetime", CAST(NULL AS VARCHAR) AS "measurement_time", CAST(NULL AS BIGINT) AS "measurement_type_concept_id", CAST(NULL AS BIGINT) AS "operator_concept_id", CAST(NULL AS BIGINT) AS "value_as_concept_id", CAST(NULL AS DOUBLE PRECISION) AS "range_low", CAST(NULL AS DOUBLE PRECISION) AS "range_high", CAST(NULL AS BIGINT) AS "provider_id", CAST(NULL AS BIGINT) AS "visit_occurrence_id", CAST(NULL AS BIGINT) AS "visit_detail_id", CAST(NULL AS VARCHAR) AS "value_source_value" FROM "main"."measurement") AS m
LEFT JOIN (SELECT "concept_id" AS "concept_id", "concept_name" AS "concept_name", "domain_id" AS "domain_id", "vocabulary_id" AS "vocabulary_id", "concept_class_id" AS "concept_class_id", "standard_concept" AS "standard_concept", "concept_code" AS "concept_code", "valid_start_date" AS "valid_start_date", "valid_end_date" AS "valid_end_date", "invalid_reason" AS "invalid_reason" FROM "main"."concept") AS issuer ON issuer.concept_id = m.measurement_source_concept_id AND issuer.concept_id <> 0
LEFT JOIN "omop_gram"."lab_mapping" AS "in_unit"
    ON "in_unit".source = COALESCE(NULLIF(NULLIF(issuer.vocabulary_id, 'None'), 'omop-gram'), '') AND "in_unit".code = m.measurement_source_value
    AND in_unit.unit = COALESCE(m.unit_source_value, '')
LEFT JOIN "omop_gram"."lab_mapping" AS "any_unit"
    ON "any_unit".source = COALESCE(NULLIF(NULLIF(issuer.vocabulary_id, 'None'), 'omop-gram'), '') AND "any_unit".code = m.measurement_source_value
    AND any_unit.unit IS NULL;

-- Appends each arriving row whose key is not there yet.
INSERT INTO "omop_gram"."mapping_backfilled_row" ("step", "measurement_id", "concept_id", "source_concept_id", "code", "unit")
SELECT "step", "measurement_id", "concept_id", "source_concept_id", "code", "unit" FROM (
SELECT
    1 AS step, m.measurement_id, m.measurement_concept_id AS concept_id,
    m.measurement_source_concept_id AS source_concept_id, m.measurement_source_value AS code, COALESCE(m.unit_source_value, '') AS unit
FROM (SELECT "measurement_id" AS "measurement_id", "person_id" AS "person_id", "measurement_concept_id" AS "measurement_concept_id", "value_as_number" AS "value_as_number", CAST("measurement_source_value" AS VARCHAR) AS "measurement_source_value", "measurement_source_concept_id" AS "measurement_source_concept_id", CAST("unit_source_value" AS VARCHAR) AS "unit_source_value", "unit_concept_id" AS "unit_concept_id", CAST(NULL AS DATE) AS "measurement_date", CAST(NULL AS TIMESTAMP) AS "measurement_datetime", CAST(NULL AS VARCHAR) AS "measurement_time", CAST(NULL AS BIGINT) AS "measurement_type_concept_id", CAST(NULL AS BIGINT) AS "operator_concept_id", CAST(NULL AS BIGINT) AS "value_as_concept_id", CAST(NULL AS DOUBLE PRECISION) AS "range_low", CAST(NULL AS DOUBLE PRECISION) AS "range_high", CAST(NULL AS BIGINT) AS "provider_id", CAST(NULL AS BIGINT) AS "visit_occurrence_id", CAST(NULL AS BIGINT) AS "visit_detail_id", CAST(NULL AS VARCHAR) AS "value_source_value" FROM "main"."measurement") AS m
LEFT JOIN (SELECT "concept_id" AS "concept_id", "concept_name" AS "concept_name", "domain_id" AS "domain_id", "vocabulary_id" AS "vocabulary_id", "concept_class_id" AS "concept_class_id", "standard_concept" AS "standard_concept", "concept_code" AS "concept_code", "valid_start_date" AS "valid_start_date", "valid_end_date" AS "valid_end_date", "invalid_reason" AS "invalid_reason" FROM "main"."concept") AS issuer ON issuer.concept_id = m.measurement_source_concept_id AND issuer.concept_id <> 0
LEFT JOIN "omop_gram"."lab_mapping" AS "in_unit"
    ON "in_unit".source = COALESCE(NULLIF(NULLIF(issuer.vocabulary_id, 'None'), 'omop-gram'), '') AND "in_unit".code = m.measurement_source_value
    AND in_unit.unit = COALESCE(m.unit_source_value, '')
LEFT JOIN "omop_gram"."lab_mapping" AS "any_unit"
    ON "any_unit".source = COALESCE(NULLIF(NULLIF(issuer.vocabulary_id, 'None'), 'omop-gram'), '') AND "any_unit".code = m.measurement_source_value
    AND any_unit.unit IS NULL
WHERE COALESCE(m.measurement_concept_id, 0) = 0 AND CASE WHEN in_unit.code IS NULL THEN any_unit."concept_id" ELSE in_unit."concept_id" END IS NOT NULL
) AS a
WHERE NOT EXISTS (SELECT 1 FROM "omop_gram"."mapping_backfilled_row" AS s WHERE s."measurement_id" = a."measurement_id" AND s."code" = a."code" AND s."unit" = a."unit");

-- Gives each row the values of the arriving row with the same key.
UPDATE "main"."measurement" AS s
SET "measurement_concept_id" = a."measurement_concept_id", "measurement_source_concept_id" = a."measurement_source_concept_id"
FROM (
SELECT
    measurement_id AS "measurement_id",
    new_id AS "measurement_concept_id",
    new_source_id AS "measurement_source_concept_id"
FROM (
    SELECT
        m.measurement_id, m.measurement_concept_id AS old_id, m.measurement_source_concept_id AS old_source_id,
        CASE WHEN b.step IN (NULL) THEN b.concept_id ELSE COALESCE(CASE WHEN in_unit.code IS NULL THEN any_unit."concept_id" ELSE in_unit."concept_id" END, b.concept_id) END AS new_id,
        CASE WHEN m.measurement_source_concept_id <> 0 AND ours.concept_id IS NULL THEN m.measurement_source_concept_id
             WHEN b.step IN (NULL) THEN b.source_concept_id
             ELSE COALESCE(CASE WHEN in_unit.code IS NULL THEN any_unit."source_concept_id" ELSE in_unit."source_concept_id" END, b.source_concept_id) END AS new_source_id
    FROM (SELECT "measurement_id" AS "measurement_id", "person_id" AS "person_id", "measurement_concept_id" AS "measurement_concept_id", "value_as_number" AS "value_as_number", CAST("measurement_source_value" AS VARCHAR) AS "measurement_source_value", "measurement_source_concept_id" AS "measurement_source_concept_id", CAST("unit_source_value" AS VARCHAR) AS "unit_source_value", "unit_concept_id" AS "unit_concept_id", CAST(NULL AS DATE) AS "measurement_date", CAST(NULL AS TIMESTAMP) AS "measurement_datetime", CAST(NULL AS VARCHAR) AS "measurement_time", CAST(NULL AS BIGINT) AS "measurement_type_concept_id", CAST(NULL AS BIGINT) AS "operator_concept_id", CAST(NULL AS BIGINT) AS "value_as_concept_id", CAST(NULL AS DOUBLE PRECISION) AS "range_low", CAST(NULL AS DOUBLE PRECISION) AS "range_high", CAST(NULL AS BIGINT) AS "provider_id", CAST(NULL AS BIGINT) AS "visit_occurrence_id", CAST(NULL AS BIGINT) AS "visit_detail_id", CAST(NULL AS VARCHAR) AS "value_source_value" FROM "main"."measurement") AS m
LEFT JOIN (SELECT "concept_id" AS "concept_id", "concept_name" AS "concept_name", "domain_id" AS "domain_id", "vocabulary_id" AS "vocabulary_id", "concept_class_id" AS "concept_class_id", "standard_concept" AS "standard_concept", "concept_code" AS "concept_code", "valid_start_date" AS "valid_start_date", "valid_end_date" AS "valid_end_date", "invalid_reason" AS "invalid_reason" FROM "main"."concept") AS issuer ON issuer.concept_id = m.measurement_source_concept_id AND issuer.concept_id <> 0
LEFT JOIN "omop_gram"."lab_mapping" AS "in_unit"
    ON "in_unit".source = COALESCE(NULLIF(NULLIF(issuer.vocabulary_id, 'None'), 'omop-gram'), '') AND "in_unit".code = m.measurement_source_value
    AND in_unit.unit = COALESCE(m.unit_source_value, '')
LEFT JOIN "omop_gram"."lab_mapping" AS "any_unit"
    ON "any_unit".source = COALESCE(NULLIF(NULLIF(issuer.vocabulary_id, 'None'), 'omop-gram'), '') AND "any_unit".code = m.measurement_source_value
    AND any_unit.unit IS NULL
    JOIN "omop_gram"."mapping_backfilled_row" AS b ON b.measurement_id = m.measurement_id AND b.code = m.measurement_source_value AND b.unit = COALESCE(m.unit_source_value, '')
    LEFT JOIN (SELECT DISTINCT code, concept_id FROM "omop_gram"."mapping_decision" AS d WHERE decision = 'approved') AS approved
        ON approved.code = b.code AND approved.concept_id = m.measurement_concept_id
    LEFT JOIN "omop_gram"."mapping_local_concept" AS ours ON ours.concept_id = m.measurement_source_concept_id AND ours.code = b.code
    WHERE COALESCE(m.measurement_concept_id, 0) = 0 OR approved.code IS NOT NULL
) AS compared
WHERE old_id IS DISTINCT FROM new_id OR old_source_id IS DISTINCT FROM new_source_id
) AS a
WHERE s."measurement_id" = a."measurement_id";

COMMIT;
