"""`run` keeps its last good results while a source is half loaded, and its lab stages do without a hierarchy."""

import threading
import time
from pathlib import Path

import psycopg
import pytest

import omop_gram
from omop_gram.job.source_sizes import has_shrunk
from omop_gram.stages import run as job
from tests.support import load_rows, sql

PEOPLE = range(1, 101)
CODES = ("I10", "E11.9")


def fill(dsn):
    day, pairs = "2020-01-01", list(enumerate((person, code) for person in PEOPLE for code in CODES))

    def each(table, **values):
        return [{f"{table}_id": person, "person_id": person, **values} for person in PEOPLE]

    load_rows(
        dsn,
        person=each("person", year_of_birth=1950),
        death=[{"person_id": person, "death_date": "2021-01-01"} for person in PEOPLE[:30]],
        visit_occurrence=each("visit_occurrence", visit_start_date=day),
        observation_period=each(
            "observation_period", observation_period_start_date=day, observation_period_end_date=day
        ),
        measurement=each("measurement", measurement_date=day, measurement_source_value="K", value_as_number=4),
        condition_occurrence=[
            {"condition_occurrence_id": number, "person_id": person, "visit_occurrence_id": person}
            | {"condition_start_date": day, "condition_source_value": code}
            for number, (person, code) in pairs
        ],
    )


@pytest.fixture
def site(cli, duckdb_dsn):
    fill(duckdb_dsn)
    cli("run", "--stages", "extract")
    return duckdb_dsn


def published(dsn):
    tables = ("visit_code", "patient", "patient_period", "lab_aggregate", "code_ancestor", "row_count", "stage_input")
    return {table: sorted(map(repr, sql(dsn, f"SELECT * FROM omop_gram.{table}"))) for table in tables}


def count(dsn, table):
    return sql(dsn, f"SELECT COUNT(*) FROM omop_gram.{table}")[0][0]


def as_release_one(dsn):
    sql(dsn, "DROP TABLE omop_gram.source_size")
    sql(dsn, "DELETE FROM omop_gram.table_format WHERE table_name = 'source_size'")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("DELETE FROM death", "death went from 30 to 0"),
        ("DROP TABLE condition_occurrence", "condition_occurrence went from 200 to 0"),
        ("DELETE FROM visit_occurrence WHERE person_id > 80", "visit_occurrence went from 100 to 80"),
        ("DELETE FROM observation_period WHERE person_id > 80", "observation_period went from 100 to 80"),
        ("DELETE FROM person WHERE person_id > 80", "person went from 100 to 80"),
        ("DROP TABLE measurement", "measurement went from 100 to 0"),
        ("UPDATE condition_occurrence SET condition_source_value = NULL", "with a code went from 200 to 0"),
    ],
)
@pytest.mark.parametrize("upgraded", [False, True])
def test_a_shrunken_source_stops_the_run_before_anything_is_published(cli, site, change, cause, upgraded):
    if upgraded:
        as_release_one(site)
    before = published(site)
    sql(site, "UPDATE measurement SET value_as_number = 5")
    sql(site, change)
    assert cause in cli("run", status=3).stderr
    assert published(site) == before


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_it_stops_every_run_until_it_is_accepted_once(cli, dsn):
    def run(*more, status=0):
        return cli("run", "--stages", "extract", "--dsn", dsn, *more, status=status)

    fill(dsn)
    run()
    sql(dsn, "DELETE FROM condition_occurrence WHERE person_id > 56")
    run(status=3)
    run(status=3)
    assert count(dsn, "visit_code") == 200
    assert "Accepted as meant" in run("--accept-shrinkage").stderr
    run()
    assert count(dsn, "visit_code") == 112
    sql(dsn, "DELETE FROM death")
    run(status=3)


@pytest.mark.parametrize("upgraded", [False, True])
def test_an_extraction_by_hand_does_not_reset_the_guard(cli, site, upgraded):
    if upgraded:
        as_release_one(site)
    sql(site, "DELETE FROM death")
    cli("extract")
    assert "death went from 30 to 0" in cli("run", status=3).stderr


def test_no_setting_accepts_shrinkage_for_ever(cli, site, monkeypatch):
    Path("omop-gram.toml").write_text("[run]\naccept-shrinkage = true")
    assert "for one run" in cli("run", status=2).stderr
    Path("omop-gram.toml").unlink()
    monkeypatch.setenv("OMOP_GRAM_ACCEPT_SHRINKAGE", "1")
    assert "for one run" in cli("run", status=2).stderr


def test_corrections_pass(cli, site):
    for table in ("death", "person", "condition_occurrence", "measurement"):
        sql(site, f"DELETE FROM {table} WHERE person_id <= 3")
    cli("run", "--stages", "extract")
    assert count(site, "patient") == 97
    assert [has_shrunk(*sizes) for sizes in [(10**6, 960_000), (10**6, 940_000), (3, 2), (3, 0)]] == [0, 1, 0, 1]


def test_a_reload_that_begins_in_mid_job_is_noticed(cli, site, monkeypatch):
    def reload_first(warehouse):
        warehouse.db.execute("common/delete_rows", table=warehouse.table("death"), where={})
        refresh(warehouse)

    refresh = job.refresh_hierarchy
    monkeypatch.setattr(job, "refresh_hierarchy", reload_first)
    before = published(site)
    assert "death went from 30 to 0" in cli("run", status=3).stderr
    assert published(site) == before


def test_diagnoses_go_with_their_table_once_that_is_accepted(cli, site):
    sql(site, "DROP TABLE condition_occurrence")
    cli("run", "--stages", "extract", "--accept-shrinkage")
    assert [count(site, table) for table in ("visit_code", "code_ancestor", "lab_aggregate")] == [0, 0, 1]
    assert sql(site, "SELECT DISTINCT part FROM omop_gram.row_count") == [("labs",)]


def test_a_shrunken_outcome_cohort_stops_the_run(cli, site):
    entries = [
        {"cohort_definition_id": 2, "subject_id": person, "cohort_start_date": "2020-01-01"} for person in PEOPLE
    ]
    load_rows(site, cohort=entries)
    sql(site, "INSERT INTO omop_gram.source_size VALUES ('cohort 2 in cohort', 200)")
    Path("omop-gram.toml").write_text("[predict-hf]\noutcome-cohort = 2")
    assert "cohort 2 in cohort went from 200 to 100" in cli("run", "--stages", "predict-hf", status=3).stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("DELETE FROM observation_fact WHERE concept_cd = 'ICD10:I10'", "with a code went from 10 to 0"),
        ("UPDATE patient_dimension SET death_date = NULL", "patient_dimension.death_date went from 10 to 0"),
    ],
)
def test_i2b2s_diagnoses_and_deaths_are_watched_within_their_tables(cli, duckdb_dsn, change, cause):
    facts = [("ICD10:I10", 0), *(("NDC:1", number) for number in range(30))]
    load_rows(
        duckdb_dsn,
        patient_dimension=[{"patient_num": person, "death_date": "2021-01-01"} for person in PEOPLE[:10]],
        observation_fact=[
            {"patient_num": person, "concept_cd": code, "instance_num": number, "start_date": "2020-01-01"}
            for person in PEOPLE[:10]
            for code, number in facts
        ],
    )
    cli("run", "--stages", "extract")
    sql(duckdb_dsn, change)
    assert cause in cli("run", status=3).stderr


@pytest.mark.parametrize(
    ("command", "status"), [(["extract"], 0), (["build-ccs"], 2), (["run", "--accept-shrinkage"], 0)]
)
def test_emptied_diagnoses_empty_the_hierarchy_until_they_are_back(cli, site, command, status):
    before = count(site, "code_ancestor")
    sql(site, "DELETE FROM condition_occurrence")
    cli(*command, status=status)
    assert count(site, "code_ancestor") == count(site, "code_coverage") == 0
    fill(site)
    cli("build-ccs")
    assert count(site, "code_ancestor") == before > 0


def test_low_ccs_coverage_stops_only_the_scoring(cli, site):
    sql(site, "UPDATE condition_occurrence SET condition_source_value = '000.1'")
    sql(site, "UPDATE measurement SET value_as_number = 5")
    assert "Only 0%" in cli("run").stderr
    assert sql(site, "SELECT mean FROM omop_gram.lab_aggregate") == [(5,)]
    Path("omop-gram-report.html").unlink()
    assert "Nobody was scored" in cli("run", "--retrain", status=2).stderr
    assert Path("omop-gram-report.html").exists()


def test_extraction_waits_for_a_reload_and_sees_its_rows(postgres_dsn):
    fill(postgres_dsn)
    sql(postgres_dsn, "CREATE TABLE arriving AS SELECT * FROM condition_occurrence WHERE person_id > 1")

    def commit_once_waited_for():
        deadline = time.monotonic() + 30
        while not sql(postgres_dsn, "SELECT 1 FROM pg_locks WHERE NOT granted") and time.monotonic() < deadline:
            time.sleep(0.05)
        etl.commit()

    with psycopg.connect(postgres_dsn) as etl, omop_gram.connect(postgres_dsn) as warehouse:
        etl.execute("TRUNCATE condition_occurrence; INSERT INTO condition_occurrence SELECT * FROM arriving")
        committer = threading.Thread(target=commit_once_waited_for)
        committer.start()
        extracted = omop_gram.extract(warehouse, only="visits")
        committer.join()
    assert extracted.table_rows["visit_code"] == 198
