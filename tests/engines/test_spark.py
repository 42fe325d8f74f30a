"""What is particular to Spark: no transactions, tables that others own, and sessions."""

import itertools
import json
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import omop_gram
from omop_gram import InputError, OmopGramError, UnreachableError
from omop_gram.db import TableName, open_database
from tests.support import load_rows, sql, write_rows

NUMBERS = pa.schema([("n", pa.int64())])


class KilledError(Exception):
    pass


def table(schema, name):
    return TableName(("spark_catalog", schema), name)


def numbers(dsn, name):
    return sorted(n for (n,) in sql(dsn, f"SELECT n FROM {name}"))


def names(server, schema):
    return {row.tableName for row in server.session.sql(f"SHOW TABLES IN {schema}").collect()}


def dying(db, monkeypatch, statements):
    """The session is lost after that many statements that change the catalog or a table."""
    left, run = [statements], db._session.sql

    def counted(statement):
        left[0] -= statement.startswith(("CREATE", "ALTER", "DROP", "INSERT"))
        if left[0] < 0:
            raise KilledError
        return run(statement)

    monkeypatch.setattr(db._session, "sql", counted)


@pytest.mark.slow
def test_a_run_that_dies_at_any_statement_leaves_whole_tables_and_the_next_makes_them_agree(
    spark_server, spark_dsn, monkeypatch
):
    pair = [table("a", "t"), table("b", "t")]
    for schema in "ab":
        spark_server.session.sql(f"CREATE SCHEMA {schema}")
        spark_server.session.sql(f"CREATE TABLE {schema}.t USING parquet AS SELECT -1L AS n")
    stored, outcomes = -1, set()
    for statements in itertools.count():
        with closing(open_database(spark_dsn)) as db:
            dying(db, monkeypatch, statements)
            try:
                with db.transaction():
                    for name in pair:
                        db.execute("common/delete_rows", table=name, where={})
                        db.insert(name, pa.table([[statements]], NUMBERS))
                break
            except KilledError:
                pass
        assert all(numbers(spark_dsn, name) in ([stored], [statements]) for name in pair)
        with closing(open_database(spark_dsn)) as db, db.lock("the test"):
            for name in reversed(pair) if statements % 2 else pair:
                db.tables(name.schema)
        (stored,) = numbers(spark_dsn, "a.t")
        assert numbers(spark_dsn, "b.t") == [stored]
        outcomes.add(stored == statements)
    assert outcomes == {False, True}
    assert numbers(spark_dsn, "a.t") == numbers(spark_dsn, "b.t") == [statements]
    assert names(spark_server, "a") == names(spark_server, "b") == {"t"}
    assert len(list(spark_server.folder.glob("[ab].db/*"))) == 2  # No old files are left.


@pytest.mark.parametrize("owned", ["LOCATION '{folder}'", "PARTITIONED BY (part)"])
def test_a_table_that_others_laid_out_keeps_its_files_and_types(spark_server, spark_dsn, monkeypatch, tmp_path, owned):
    layout = owned.format(folder=tmp_path / "theirs")
    spark_server.session.sql(f"CREATE TABLE t (N INT, code VARCHAR(5), part INT) USING parquet {layout}")
    spark_server.session.sql("INSERT INTO t VALUES (1, 'a', 1), (1, 'a', 1), (2, 'b', 2)")
    files = set(spark_server.session.table("t").inputFiles())
    declared = spark_server.session.sql("SHOW CREATE TABLE t").collect()
    with closing(open_database(spark_dsn)) as db:
        dying(db, monkeypatch, 2)  # After the rows were appended.
        with pytest.raises(KilledError):
            db.insert(table("default", "t"), pa.table({"n": [1], "code": ["a"], "part": [1]}))
    assert files < set(spark_server.session.newSession().table("t").inputFiles())
    sql(spark_dsn, "DELETE FROM default.t WHERE n = 2")
    assert numbers(spark_dsn, "t") == [1, 1, 1]
    assert spark_server.session.sql("SHOW CREATE TABLE t").collect() == declared
    with pytest.raises(OmopGramError) as refusal, closing(open_database(spark_dsn)) as db:
        db.insert(table("default", "t"), pa.table({"n": [2**40]}))
    assert str(2**40) not in str(refusal.value)
    assert numbers(spark_dsn, "t") == [1, 1, 1]


def test_a_new_column_does_not_shift_a_partitions_values(spark_server, spark_dsn):
    spark_server.session.sql(
        "CREATE TABLE death (cause_concept_id INT, person_id INT) USING parquet PARTITIONED BY (person_id)"
    )
    spark_server.session.sql("INSERT INTO death VALUES (1, 7)")
    load_rows(spark_dsn, death=[{"cause_concept_id": 2, "person_id": 8, "death_type_concept_id": 555}])
    rows = sql(spark_dsn, "SELECT person_id, cause_concept_id, death_type_concept_id FROM death ORDER BY 1")
    assert rows == [(7, 1, None), (8, 2, 555)]


def test_a_text_that_is_too_long_is_refused_before_a_table_is_emptied(spark_server, spark_dsn, tmp_path):
    spark_server.session.sql(f"CREATE TABLE t (n BIGINT, code VARCHAR(5)) USING parquet LOCATION '{tmp_path / 't'}'")
    spark_server.session.sql("INSERT INTO t VALUES (1, 'a')")

    def replace(code):
        with closing(open_database(spark_dsn)) as db, db.transaction():
            db.execute("common/delete_rows", table=table("default", "t"), where={})
            db.insert(table("default", "t"), pa.table({"n": [2], "code": [code]}))

    with pytest.raises(InputError, match="too long for code"):
        replace("TOO LONG")
    assert numbers(spark_dsn, "t") == [1]
    replace("short")
    assert numbers(spark_dsn, "t") == [2]


@pytest.mark.parametrize("layout", ["", "LOCATION '{folder}'"])
def test_a_repair_keeps_what_others_wrote_after_the_crash(spark_server, spark_dsn, monkeypatch, tmp_path, layout):
    spark_server.session.sql(f"CREATE TABLE t USING parquet {layout.format(folder=tmp_path / 't')} AS SELECT 1L AS n")
    with closing(open_database(spark_dsn)) as db:
        dying(db, monkeypatch, 1)  # After the journal.
        with pytest.raises(KilledError):
            db.execute("common/delete_rows", table=table("default", "t"), where={})
    spark_server.session.sql("INSERT INTO t VALUES (100)")
    with closing(open_database(spark_dsn)) as db:
        db.insert(table("default", "t"), pa.table([[3]], NUMBERS))
    assert (numbers(spark_dsn, "t"), names(spark_server, "default")) == ([1, 3, 100], {"t"})


def test_zoned_times_are_read_in_the_sessions_zone_and_its_settings_stay(spark_server, spark_dsn):
    spark_server.session.sql(
        """CREATE TABLE MEASUREMENT USING parquet AS SELECT 1 AS PERSON_ID, 'K' AS Measurement_Source_Value,
           4.5BD AS value_as_number, TIMESTAMP '2020-01-01 19:30:00' AS measurement_datetime"""
    )
    with omop_gram.connect(spark_dsn, results_dsn="duckdb:///results.duckdb") as warehouse:
        labs = omop_gram.extract(warehouse, only="labs").lab_aggregate
        spark_server.session.sql("INSERT INTO measurement SELECT * FROM measurement")  # While it is open.
        assert omop_gram.extract(warehouse, only="labs").lab_aggregate.n_results.tolist() == [2]
    assert labs[["code", "mean", "n_day", "n_night"]].to_numpy().tolist() == [["K", 4.5, 1, 0]]
    assert spark_server.session.conf.get("spark.sql.variable.substitute") == "true"
    assert names(spark_server, "default") == {"measurement"}


@pytest.mark.slow
def test_the_whole_job_gives_the_same_proposals_and_risks_as_on_duckdb(spark_dsn):
    here, there = (
        omop_gram.run_demo(name, patients=800, **dsn) for name, dsn in [("a", {}), ("b", {"dsn": spark_dsn})]
    )
    pd.testing.assert_frame_equal(here.mapped.candidates, there.mapped.candidates, rtol=1e-4)
    risks = dict(sql(spark_dsn, "SELECT person_id, risk FROM omop_gram.hf_prediction"))
    assert risks == pytest.approx(here.predicted.predictions.set_index("person_id").risk.to_dict(), rel=1e-4)
    assert there.report.stat().st_size == pytest.approx(here.report.stat().st_size, rel=0.05)


def test_another_folder_than_the_running_sessions_is_refused(spark_dsn):
    with pytest.raises(InputError, match="already runs Spark"):
        omop_gram.connect("spark:///elsewhere")


def test_a_server_that_is_down_is_unreachable_and_its_token_is_not_printed(monkeypatch):
    monkeypatch.setattr("omop_gram.db.RETRY_PAUSES", ())
    monkeypatch.setattr("omop_gram.db.spark.sessions.CONNECT_RETRIES", 1)
    with socket.socket() as closed:  # Ours, and not listening.
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(UnreachableError) as failure:
            omop_gram.connect(f"sc://127.0.0.1:{closed.getsockname()[1]}/;token=secret")
    assert "secret" not in str(failure.value)


@pytest.mark.usefixtures("spark_server")
@pytest.mark.slow
def test_a_local_warehouse_outlives_the_command_that_made_it():
    def run(*arguments):
        dsn = "spark:///lake?spark.driver.extraJavaOptions=-XX:TieredStopAtLevel=1"
        command = [sys.executable, "-m", "omop_gram", *arguments, "--dsn", dsn, "--json"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    run("load", write_rows(Path("measurement.csv"), [{"measurement_source_value": "K", "value_as_number": 4}]))
    assert run("check")["coverage"] == {"measurements_mapped": 0}
