"""A results schema belongs to one CDM."""

import shutil
from pathlib import Path

import pytest

import omop_gram
from tests.support import sql, write_rows
from tests.writeback.site import POTASSIUM, review, row

CONCEPT = {"concept_id": POTASSIUM, "concept_name": "Potassium", "domain_id": "Measurement", "vocabulary_id": "LOINC"}
RESULT = {"measurement_id": 1, "person_id": 1, "measurement_concept_id": 0, "measurement_source_value": "K"}


@pytest.fixture(autouse=True)
def exports():
    write_rows(Path("in/measurement.csv"), [RESULT | {"value_as_number": 4, "unit_source_value": "mmol/L"}])
    write_rows(Path("in/concept.csv"), [CONCEPT | {"standard_concept": "S", "concept_code": "2823-3"}])
    itself = {"concept_id_1": POTASSIUM, "concept_id_2": POTASSIUM, "relationship_id": "Maps to"}
    write_rows(Path("in/concept_relationship.csv"), [itself])
    review(row("K", POTASSIUM))


@pytest.fixture
def two_cdms(dsn, cli, monkeypatch):
    monkeypatch.setenv("OMOP_GRAM_DSN", dsn)
    for schema in "ab":
        cli("load", "in", "--cdm-schema", schema)
    cli("map-labs", "apply", "review.csv", "--backfill", "--cdm-schema", "a")
    return dsn


def concepts(dsn):
    return [sql(dsn, f"SELECT measurement_concept_id FROM {schema}.measurement")[0][0] for schema in "ab"]


@pytest.mark.parametrize("is_from_first_release", [False, True])
def test_another_cdm_can_neither_use_nor_change_the_ledger(two_cdms, cli, is_from_first_release):
    if is_from_first_release:  # It let the other CDM run last, and kept no binding.
        cli("rebind", "--cdm-schema", "b")
        sql(two_cdms, "DROP TABLE omop_gram.cdm_binding")
    for command in (
        "map-labs replay",
        "map-labs replay --dry-run",
        "map-labs undo",
        "map-labs apply review.csv",
        "extract",
    ):
        assert "belongs to the CDM in the schema a" in cli(*command.split(), "--cdm-schema", "b", status=2).output
    assert concepts(two_cdms) == [POTASSIUM, 0]
    cli("extract", "--cdm-schema", "b", "--results-schema", "results_b")
    cli("map-labs", "undo", "--cdm-schema", "a")
    assert concepts(two_cdms) == [0, 0]


def test_after_a_move_the_ledger_is_rebound_and_still_undoes(two_cdms, cli):
    sql(two_cdms, "CREATE SCHEMA moved")
    for table in ("measurement", "concept", "concept_relationship"):
        sql(two_cdms, f"CREATE TABLE moved.{table} AS SELECT * FROM a.{table}")
    cli("rebind", "--cdm-schema", "mistyped", status=2)
    rebound = cli("rebind", "--cdm-schema", "moved", "--json").json
    assert rebound == {"was_bound_to": "the schema a", "is_bound_to": "the schema moved"}
    cli("map-labs", "undo", "--cdm-schema", "a", status=2)
    cli("map-labs", "undo", "--cdm-schema", "moved")
    assert sql(two_cdms, "SELECT measurement_concept_id FROM moved.measurement") == [(0,)]


def test_a_mistyped_schema_binds_nothing(dsn, cli):
    cli("load", "in", "--cdm-schema", "a", "--dsn", dsn)
    cli("extract", "--dsn", dsn, status=2)
    cli("map-labs", "replay", "--dsn", dsn)
    cli("extract", "--cdm-schema", "a", "--dsn", dsn)


def test_two_databases_with_one_schema_name_do_not_share_results(dsn):
    with (
        omop_gram.connect("duckdb:///north.duckdb", results_dsn=dsn) as north,
        omop_gram.connect("duckdb:///south.duckdb", results_dsn=dsn) as south,
    ):
        omop_gram.load(north, "in")
        omop_gram.load(south, "in")
        omop_gram.extract(north)
        with pytest.raises(omop_gram.InputError, match=r"north\.duckdb, not to that in .*south\.duckdb"):
            omop_gram.extract(south)


def test_a_file_that_holds_both_can_be_renamed(cli):
    cli("load", "in")
    cli("map-labs", "apply", "review.csv")
    shutil.move("warehouse.duckdb", "renamed.duckdb")
    assert cli("map-labs", "undo", "--dsn", "duckdb:///renamed.duckdb", "--json").json["mappings_in_force"] == 0
