"""A small OMOP warehouse with the CDM's own column types, looked at straight through the driver."""

from collections import Counter
from pathlib import Path

import omop_gram
from tests.support import sql, write_rows

HERE = Path(__file__).parent
POTASSIUM, SODIUM, GLUCOSE_MASS, GLUCOSE_MOLES, BLOOD_POTASSIUM = 3023103, 3019550, 3004501, 3013826, 3005456
RETIRED, NOT_STANDARD, A_UNIT, THEIRS = 3000001, 3000002, 8840, 2_000_000_001
FIRST = 2_100_000_001
ALWAYS = "DATE '1970-01-01', DATE '2099-12-31'"
VOCABULARY_TABLES = ["concept_relationship", "source_to_concept_map", "concept", "vocabulary"]

# Concept 0 and the vocabulary 'None' refer to each other, so with keys on they never leave.
CYCLE = f"""
INSERT INTO vocabulary VALUES ('None', 'OMOP', 'OMOP', 'v5.0 27-FEB-26', 0);
INSERT INTO concept VALUES (0, 'No matching concept', 'Metadata', 'None', 'Undefined', NULL, 'none', {ALWAYS}, NULL);
"""
RELEASE = f"""
INSERT INTO vocabulary VALUES ('LOINC', 'L', 'L', '2.80', 0), ('UCUM', 'U', 'U', '1', 0), ('Site', 'S', 'S', '1', 0);
INSERT INTO concept VALUES
    ({POTASSIUM}, 'Potassium', 'Measurement', 'LOINC', 'Lab Test', 'S', '2823-3', {ALWAYS}, NULL),
    ({BLOOD_POTASSIUM}, 'Potassium in blood', 'Measurement', 'LOINC', 'Lab Test', 'S', '6298-4', {ALWAYS}, NULL),
    ({SODIUM}, 'Sodium', 'Measurement', 'LOINC', 'Lab Test', 'S', '2951-2', {ALWAYS}, NULL),
    ({GLUCOSE_MASS}, 'Glucose, mass', 'Measurement', 'LOINC', 'Lab Test', 'S', '2345-7', {ALWAYS}, NULL),
    ({GLUCOSE_MOLES}, 'Glucose, moles', 'Measurement', 'LOINC', 'Lab Test', 'S', '14749-6', {ALWAYS}, NULL),
    ({RETIRED}, 'Old sodium', 'Measurement', 'LOINC', 'Lab Test', NULL, '2947-0', {ALWAYS}, 'U'),
    ({NOT_STANDARD}, 'A class', 'Measurement', 'LOINC', 'Lab Test', 'C', 'LG1-1', {ALWAYS}, NULL),
    ({A_UNIT}, 'mg/dL', 'Unit', 'UCUM', 'Unit', 'S', 'mg/dL', {ALWAYS}, NULL),
    ({THEIRS}, 'Their potassium', 'Measurement', 'Site', 'Undefined', NULL, 'K', {ALWAYS}, NULL);
INSERT INTO concept_relationship VALUES
    ({RETIRED}, {SODIUM}, 'Maps to', {ALWAYS}, NULL), ({THEIRS}, {BLOOD_POTASSIUM}, 'Maps to', {ALWAYS}, NULL);
INSERT INTO source_to_concept_map VALUES ('K', {THEIRS}, 'Site', 'K', {BLOOD_POTASSIUM}, 'LOINC', {ALWAYS}, NULL);
"""
MEASUREMENT = f"""
CREATE TABLE measurement (
    measurement_id bigint, person_id bigint, measurement_concept_id integer, value_as_number numeric,
    measurement_source_value varchar(50), measurement_source_concept_id integer, unit_source_value varchar(50));
INSERT INTO measurement VALUES
    (1, 1, 0, 4.1, 'K', 0, 'mmol/L'), (2, 1, NULL, 3.9, 'K', NULL, NULL), (3, 1, 0, 140, 'NA', 0, 'mmol/L'),
    (4, 2, 0, 99, 'GLU', 0, 'mg/dL'), (5, 2, 0, 5.5, 'GLU', 0, 'mmol/L'), (6, 2, 0, 1, '00123', 0, 'mg/dL'),
    (7, 3, {BLOOD_POTASSIUM}, 4.4, 'K', {THEIRS}, 'mmol/L'), (9007199254740993, 3, {POTASSIUM}, 139, 'NA', 0, 'mmol/L');
"""


def row(code, concept_id, unit="", status="APPROVED", **more):
    """A row of a Usagi file, whose target may be any: its comment says that the unit is meant."""
    described = {"sourceCode": code, "sourceName": f"Name of {code}", "ADD_INFO:unit": unit, "comment": "unit-ok"}
    return described | {"mappingStatus": status, "conceptId": concept_id} | more


def review(*rows, name="review.csv"):
    return write_rows(Path(name), rows)


class Site:
    tables = (*VOCABULARY_TABLES, "measurement")

    def __init__(self, dsn, **settings):
        self.dsn, self.settings = dsn, settings
        self.n_rebuilt = 0
        self.is_postgres = dsn.startswith("postgresql")

    def create(self):
        self.sql((HERE / "vocabulary.sql").read_text() + CYCLE + RELEASE + MEASUREMENT)
        if self.is_postgres:
            self.sql((HERE / "keys.sql").read_text())
            self.sql("ALTER TABLE measurement ADD FOREIGN KEY (measurement_source_concept_id) REFERENCES concept")
        return self

    def sql(self, statement):
        return sql(self.dsn, statement)

    def call(self, stage, *arguments, **options):
        with omop_gram.connect(self.dsn, **self.settings) as warehouse:
            return getattr(omop_gram, f"{stage}_mappings")(warehouse, *arguments, **options)

    def apply(self, *rows, **options):
        return self.call("apply", review(*rows), **options)

    def empty_vocabulary(self):
        if self.is_postgres:
            self.sql("ALTER TABLE measurement DROP CONSTRAINT IF EXISTS measurement_measurement_source_concept_id_fkey")
        kept = {"concept": "WHERE concept_id <> 0", "vocabulary": "WHERE vocabulary_id <> 'None'"}
        self.sql(";".join(f"DELETE FROM {table} {kept.get(table, '')}" for table in VOCABULARY_TABLES))

    def reload(self):
        self.empty_vocabulary()
        self.sql(RELEASE)

    def rebuild(self, table, rows="*"):
        """As an ETL does that keeps the last table. That one is emptied, so that whatever still reads it shows."""
        self.n_rebuilt += 1
        old = f"{table}_{self.n_rebuilt}"
        self.sql(f"ALTER TABLE {table} RENAME TO {old}; CREATE TABLE {table} AS SELECT {rows} FROM {old}")
        self.sql(f"DELETE FROM {old}")

    def run_script(self, path="x.sql"):
        self.sql(Path(path).read_text("utf-8"))

    def counted(self, stage, *arguments, **options):
        """Runs a stage, and checks that it and its dry run count the very rows of measurement that change."""
        foreseen, before = self.call(stage, *arguments, dry_run=True, **options), self.sql("SELECT * FROM measurement")
        done = self.call(stage, *arguments, **options)
        changed = len(set(before) - set(self.sql("SELECT * FROM measurement")))
        assert [it.summary()["measurements_changed"] for it in (foreseen, done)] == [changed, changed]
        return done

    def snapshot(self, *more):
        return {table: Counter(self.sql(f"SELECT * FROM {table}")) for table in (*self.tables, *more)}

    def ids(self):
        return dict(self.sql("SELECT concept_code, concept_id FROM concept WHERE vocabulary_id = 'omop-gram'"))

    def maps(self):
        """What an ETL finds by code: the same through 'Maps to', 'Mapped from' and source_to_concept_map."""
        found = self.sql(
            """SELECT r.relationship_id, c.concept_code, r.concept_id_1 + CAST(r.concept_id_2 AS bigint) - c.concept_id
            FROM concept c JOIN concept_relationship r ON r.invalid_reason IS NULL AND c.concept_id =
                CASE r.relationship_id WHEN 'Maps to' THEN r.concept_id_1 ELSE r.concept_id_2 END
            WHERE c.vocabulary_id = 'omop-gram'
            UNION ALL SELECT 'map', source_code, target_concept_id FROM source_to_concept_map
            WHERE source_concept_id >= 2100000001 AND invalid_reason IS NULL"""
        )
        forward, *others = (sorted(it[1:] for it in found if it[0] == way) for way in ("Maps to", "Mapped from", "map"))
        assert others == [forward, forward]
        assert len(dict(forward)) == len(forward)
        return dict(forward)

    def concepts(self, table="omop_gram.mapped_measurement"):
        """The measurements' concepts, in the order of their ids."""
        return [it for (it,) in self.sql(f"SELECT measurement_concept_id FROM {table} ORDER BY measurement_id")]
