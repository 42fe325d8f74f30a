"""Warehouses as administrators hand them out: read-only, oddly named, locked or down."""

import hashlib
import socket
import subprocess
import sys
import uuid
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

import omop_gram
from omop_gram import db, demo
from tests import postgres
from tests.extraction.test_diagnoses import condition, omop
from tests.support import sql

PASSWORD = "s3cret-Pa55"


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return demo.export(demo.as_omop(demo.generate(40)), tmp_path_factory.mktemp("export"))


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(db, "RETRY_PAUSES", (0.01,))


@pytest.fixture
def reader_dsn(cli, postgres_dsn, export):
    cli("load", export, "--dsn", postgres_dsn, "--cdm-schema", "cdm", "--results-schema", "owners")
    role, database = f"reader_{uuid.uuid4().hex[:8]}", postgres_dsn.rpartition("/")[2]
    sql(
        postgres_dsn,
        f"CREATE ROLE {role} LOGIN; REVOKE ALL ON DATABASE {database} FROM PUBLIC; "
        f"GRANT CONNECT ON DATABASE {database} TO {role}; ALTER ROLE {role} SET default_transaction_read_only = on; "
        f"GRANT USAGE ON SCHEMA cdm TO {role}; GRANT SELECT ON ALL TABLES IN SCHEMA cdm TO {role}",
    )
    return postgres_dsn.replace("postgres@", f"{role}:{PASSWORD}@")


def test_an_account_that_may_only_select_is_enough(cli, reader_dsn, postgres_dsn):
    place = ["--dsn", reader_dsn, "--cdm-schema", f"{reader_dsn.rpartition('/')[2]}.cdm"]
    assert "--results-dsn" in cli("extract", *place, status=2).stderr
    assert not cli("check", *place, "--json").json["may_write_results"]
    for command in ("extract", "build-ccs"):
        cli(command, *place, "--results-dsn", "duckdb:///results.duckdb")
        cli(command, "--dsn", postgres_dsn, "--cdm-schema", "cdm")
    for query in ("visit_code", "code_ancestor", "lab_panel"):
        rows = sql("duckdb:///results.duckdb", f"SELECT * FROM omop_gram.{query}")
        assert sorted(rows) == sorted(sql(postgres_dsn, f"SELECT * FROM omop_gram.{query}")) != []
    assert PASSWORD.encode() not in Path("results.duckdb").read_bytes()


def applying(cli, dsn):
    return {row["command"]: row for row in cli("check", "--dsn", dsn, "--json").json["commands"]}["map-labs apply"]


def test_check_calls_apply_ready_only_if_it_could_write(cli, postgres_dsn):
    role = postgres_dsn.rpartition("/")[2]
    written = ["concept", "concept_relationship", "vocabulary", "source_to_concept_map"]
    sql(postgres_dsn, "".join(f"CREATE TABLE {table} (n INT);" for table in written))
    sql(postgres_dsn, f"CREATE ROLE {role} LOGIN; GRANT ALL ON {', '.join(written)} TO {role}")
    dsn = postgres_dsn.replace("postgres@", f"{role}@")
    assert "--results-dsn" in applying(cli, dsn)["lacks"]
    sql(postgres_dsn, f"CREATE SCHEMA omop_gram AUTHORIZATION {role}")
    assert applying(cli, dsn)["ready"]
    assert "read-only session" in applying(cli, f"{dsn}?options=-cdefault_transaction_read_only=on")["lacks"]
    sql(postgres_dsn, f"REVOKE INSERT ON source_to_concept_map FROM {role}")
    assert applying(cli, dsn)["lacks"] == "INSERT on source_to_concept_map"


def test_check_wants_an_ontology_table_that_apply_could_write(cli, postgres_dsn):
    role = postgres_dsn.rpartition("/")[2]
    sql(
        postgres_dsn,
        f"""CREATE TABLE concept_dimension (concept_cd TEXT); CREATE TABLE labs (c_basecode TEXT);
        CREATE ROLE {role} LOGIN; CREATE SCHEMA omop_gram AUTHORIZATION {role};
        GRANT ALL ON concept_dimension TO {role}; GRANT SELECT, UPDATE, DELETE ON labs TO {role}""",
    )
    assert applying(cli, postgres_dsn.replace("postgres@", f"{role}@"))["lacks"] == "INSERT on labs"


@pytest.mark.usefixtures("postgres_server")
def test_nothing_that_writes_is_ready_on_a_standby(cli):
    with postgres.Server() as server:
        sql(server.dsn(), "CREATE TABLE concept (concept_id INT)")
        server.control("stop", "fast")
        (server.folder / "data" / "standby.signal").touch()
        server.control("start")
        assert "standby" in applying(cli, server.dsn())["lacks"]
        assert not cli("check", "--dsn", server.dsn(), "--json").json["may_write_results"]


def test_check_writes_nothing_and_says_what_each_command_lacks(cli, duckdb_dsn):
    omop(duckdb_dsn, [condition("428.0")])
    sql(duckdb_dsn, "DROP SCHEMA omop_gram CASCADE")
    before = hashlib.sha256(Path("warehouse.duckdb").read_bytes()).digest()
    with closing(duckdb.connect("warehouse.duckdb", read_only=True)):  # Another reader.
        summary = cli("check", "--json").json
    assert cli("check", "--results-dsn", "duckdb:///new.duckdb", "--json").json["may_write_results"]
    assert not Path("new.duckdb").exists()
    assert (
        "--vocabulary-schema"
        in cli("extract", "--vocabulary-schema", "absent", "--results-dsn", "duckdb://", status=2).stderr
    )
    lacks = {row["command"]: row["lacks"] for row in summary["commands"]}
    assert (summary["layout"], summary["coverage"]) == ("omop", {"diagnoses_ICD9CM": 1})
    assert (lacks["build-ccs"], lacks["extract --only labs"]) == ("", "the table measurement")
    assert hashlib.sha256(Path("warehouse.duckdb").read_bytes()).digest() == before


def test_tables_made_by_others_may_have_any_case_and_other_types(cli, dsn):
    sql(
        dsn,
        'CREATE TABLE "PERSON" ("PERSON_ID" NUMERIC(19)); INSERT INTO "PERSON" VALUES (1);'
        'CREATE TABLE "CONDITION_OCCURRENCE" ("PERSON_ID" INTEGER, "Condition_Start_Date" TIMESTAMP, '
        '"CONDITION_SOURCE_VALUE" CHAR(8));'
        "INSERT INTO \"CONDITION_OCCURRENCE\" VALUES (1, '2020-01-02 03:00', '4280')",
    )
    cli("extract", "--dsn", dsn)
    assert sql(dsn, "SELECT person_id, visit_id, code FROM omop_gram.visit_code") == [(1, -20200102, "428.0")]


def test_results_may_be_stored_as_decimals(cli, dsn):
    sql(
        dsn,
        "CREATE TABLE measurement (measurement_source_value TEXT, value_as_number NUMERIC, range_high NUMERIC);"
        "INSERT INTO measurement VALUES ('K', 4.1, 4.1), ('K', 4.2, 4.10), ('K', 99999, 5)",
    )
    cli("extract", "--only", "labs", "--dsn", dsn)
    figures = sql(dsn, "SELECT n_results, mean, range_high, n_above FROM omop_gram.lab_aggregate")
    assert figures == [(2, pytest.approx(4.15), 4.1, 1)]


def test_hostile_schema_names_stay_names(dsn, export):
    sql(dsn, "CREATE TABLE bystander (n INTEGER); INSERT INTO bystander VALUES (1)")
    names = {"cdm_schema": 'c"; DROP TABLE bystander; --', "results_schema": "r' {{ 7 }} %s \\"}
    with omop_gram.connect(dsn, **names) as warehouse:
        omop_gram.load(warehouse, export)
        assert len(omop_gram.extract(warehouse).lab_aggregate) > 10
        assert omop_gram.build_ccs(warehouse).icd_coverage == 1
    assert sql(dsn, "SELECT n FROM bystander") == [(1,)]
    assert set(names.values()) <= {name for (name,) in sql(dsn, "SELECT schema_name FROM information_schema.schemata")}


def test_a_table_of_the_users_with_one_of_our_names_is_left_alone(cli, duckdb_dsn):
    omop(duckdb_dsn, [condition("428.0")])
    sql(duckdb_dsn, "CREATE TABLE omop_gram.code_ancestor AS SELECT 1 AS n")
    assert "was not made by omop-gram" in cli("build-ccs", status=2).stderr
    assert sql(duckdb_dsn, "SELECT n FROM omop_gram.code_ancestor") == [(1,)]


def test_tables_of_a_newer_format_are_refused(cli, duckdb_dsn):
    omop(duckdb_dsn, [condition("428.0")])
    sql(duckdb_dsn, "UPDATE omop_gram.table_format SET format_version = 99 WHERE table_name = 'visit_code'")
    assert "newer omop-gram" in cli("extract", status=2).stderr


def test_a_locked_duckdb_file_is_worth_a_retry(cli, duckdb_dsn):
    omop(duckdb_dsn, [condition("428.0")])
    holding = "import duckdb; held = duckdb.connect('warehouse.duckdb'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", holding], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert "locked" in cli("extract", status=3).stderr
        holder.communicate(b"\n")
    cli("extract")


@pytest.mark.parametrize(
    ("form", "status"),
    [
        ("postgresql://user:{password}@127.0.0.1:{closed}/db", 3),
        ("postgresql://user@127.0.0.1:{closed}/db?password={password}", 3),
        ("postgresql://postgres:{password}@127.0.0.1:{open}/absent", 2),
        ("postgresql://user:x@{password}@127.0.0.1:{closed}/db", 2),
        ("postgresql:/user:{password}@127.0.0.1:{closed}/db", 2),
        ("postgresql://user@127.0.0.1:{closed}/db;password={password}", 2),
        ("nosuchengine://user:{password}@127.0.0.1:{closed}/db", 2),
    ],
)
def test_no_error_shows_the_password(cli, postgres_server, form, status):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dsn = form.format(password=PASSWORD, closed=closed.getsockname()[1], open=postgres_server.port)
        assert PASSWORD not in cli("check", "--dsn", dsn, "--json", "--verbose", status=status).output


@pytest.mark.parametrize("command", ["check", "load"])
def test_nor_does_a_dsn_that_lacks_its_flag(cli, command):
    result = cli(command, f"postgresql://user:{PASSWORD}@warehouse.example.org/db", "--json", status=2)
    assert PASSWORD not in result.output
    assert "--dsn" in result.json["error"]
