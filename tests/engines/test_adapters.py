"""What every adapter promises, and how DSNs are read."""

import datetime as dt
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pyarrow as pa
import pytest

import omop_gram
from omop_gram import InputError, OmopGramError, UnreachableError
from omop_gram.db import Sql, TableName, open_database
from omop_gram.warehouse.schemas import columns
from tests.support import load_rows, sql

SCHEMA = columns(
    text="text", integer="id", number="x", flag="yes", date="day", moment="at", integers="ns", numbers="xs"
)
ROWS = [
    [
        'it\'s \\ "µ" %s :a ${b}\n--',
        2**63 - 1,
        0.1 + 0.2,
        True,
        dt.date(1899, 1, 1),
        dt.datetime(2210, 3, 29, 2, 30, 0, 1),
    ],
    ["", -(2**53) - 1, 1e-300, False, dt.date(2099, 12, 31), dt.datetime(1969, 12, 31, 23, 59, 59)],
    [None, 0, None, None, None, None],
]
LISTS = [[[1, 2**62], [0.1, 1e-20]], [[], []], [None, None]]


@pytest.mark.parametrize("engine", ["duckdb", "postgres", "generic", "spark", "connect"])
def test_values_come_back_as_they_went_in(dsn):
    rows = pa.Table.from_pylist(
        [dict(zip(SCHEMA.names, a + b, strict=True)) for a, b in zip(ROWS, LISTS, strict=True)], SCHEMA
    )
    with closing(open_database(dsn)) as db:
        db.create(table := TableName(db.default_schema, "kept"), SCHEMA)
        db.insert(table, rows)
        found = db.query("common/select_rows", SCHEMA, table=table, columns=SCHEMA.names, where={})
        assert found.sort_by("id") == rows.sort_by("id")
        where = {"text": ROWS[0][0], "day": ROWS[0][4], "at": ROWS[0][5]}
        assert db.query("common/select_rows", SCHEMA, table=table, columns=SCHEMA.names, where=where) == rows[:1]


@pytest.mark.parametrize("engine", ["duckdb", "postgres", "generic", "spark"])
def test_a_failed_transaction_changes_nothing_and_its_error_quotes_no_value(dsn):
    with closing(open_database(dsn)) as db:
        db.create(table := TableName(db.default_schema, "kept"), columns(text="text"))
        with pytest.raises(OmopGramError) as failure, db.transaction():  # noqa: PT012
            db.create(TableName(db.default_schema, "other"), columns(text="text"))
            db.insert(table, pa.table({"text": ["Private"]}))
            assert db.count("common/row_count", table=table) == 1
            db.count(Sql(f'SELECT CAST("text" AS BIGINT) AS n FROM "{table.schema[-1]}".kept'))
        assert "Private" not in str(failure.value)
        assert (list(db.tables(table.schema)), db.count("common/row_count", table=table)) == ([table], 0)


@pytest.mark.parametrize("engine", ["generic", "spark"])
def test_a_file_lock_keeps_a_second_run_out(dsn, monkeypatch):
    monkeypatch.setattr("omop_gram.db.file_lock.WAIT_SECONDS", 0.1)
    with closing(open_database(dsn)) as first, closing(open_database(dsn)) as second:
        with first.lock("ours"), second.lock("another"), pytest.raises(UnreachableError, match="using ours"):
            second.lock("ours").__enter__()
        with second.lock("ours"):
            pass


def test_duckdbs_memory_is_bounded_unless_the_dsn_says_otherwise():
    def limits(query):
        asked = Sql("SELECT parse_formatted_bytes(current_setting('memory_limit')) AS n")
        with closing(open_database(f"duckdb:///:memory:?threads=2{query}")) as db:
            with db.roomy():
                roomy = db.count(asked)
            return db.count(asked), roomy

    usual, roomy = limits("")
    assert usual <= 1e9 < roomy <= 5e9
    assert limits("&memory_limit=50GB") == pytest.approx((50e9, 50e9), rel=0.01)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("duckdb:///:memory:?memory=1GB", "not memory"),
        ("duckdb:///:memory:?memory_limit=plenty", "memory_limit is not valid"),
        ("sqlite:///warehouse.db", "sqlite, is not supported"),
        ("nothing://user:secret@127.0.0.1/db", "no driver for nothing"),
    ],
)
def test_a_dsn_that_cannot_work_says_why(url, message):
    with pytest.raises(InputError, match=message) as refusal:
        open_database(url)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("connections", [1, 2])
def test_a_query_beside_another_sees_its_snapshot(postgres_dsn, connections):
    role = f"limited_{uuid.uuid4().hex[:8]}"
    sql(
        postgres_dsn,
        f"CREATE TABLE t AS SELECT 1 AS n; CREATE ROLE {role} LOGIN CONNECTION LIMIT {connections};"
        f"GRANT SELECT ON t TO {role}",
    )
    total, schema = Sql("SELECT SUM(n) AS n FROM t"), pa.schema([("n", pa.int64())])
    with closing(open_database(postgres_dsn.replace("postgres@", f"{role}@"))) as db, db.transaction(snapshot=True):
        assert db.count(total) == 1
        sql(postgres_dsn, "INSERT INTO t VALUES (10)")
        with db.started(total, schema) as rows:
            assert rows().to_pylist() == [{"n": 1}]
        with db.started(Sql("SELECT 1 AS n FROM pg_sleep(3600)"), schema):
            pass  # Nobody waits for it, so it is cancelled.


def test_a_query_beside_another_does_not_fail_behind_a_waiting_lock(postgres_dsn, monkeypatch):
    monkeypatch.setattr("omop_gram.db.postgresql.LOCK_WAIT_SECONDS", 0.1)
    sql(postgres_dsn, "CREATE TABLE t AS SELECT 1 AS n")
    total, waiting = Sql("SELECT SUM(n) AS n FROM t"), Sql("SELECT COUNT(*) AS n FROM pg_locks WHERE NOT granted")
    with closing(open_database(postgres_dsn)) as db, ThreadPoolExecutor(1) as etl, db.transaction(snapshot=True):
        db.count(total)
        etl.submit(sql, postgres_dsn, "TRUNCATE t")
        while not db.count(waiting):
            time.sleep(0.01)
        with db.started(total, columns(integer="n")) as rows:
            assert rows().to_pylist() == [{"n": 1}]


def test_postgresql_compiles_only_a_query_of_few_groups(postgres_dsn):
    compiles = Sql("SELECT COUNT(*) AS n WHERE current_setting('jit') = 'on'")
    with closing(open_database(postgres_dsn)) as db, db.transaction():
        with db.few_groups():
            assert db.count(compiles)
        assert not db.count(compiles)


def test_duckdb_finds_a_results_schema_in_any_letter_case(duckdb_dsn):
    load_rows(duckdb_dsn, measurement=[{"measurement_id": 1, "measurement_source_value": "K", "value_as_number": 4}])
    for spelling in ("Results", "RESULTS"):
        with omop_gram.connect(duckdb_dsn, results_schema=spelling) as warehouse:
            assert list(omop_gram.extract(warehouse, only="labs").lab_aggregate.code) == ["K"]
    assert sql(duckdb_dsn, "SELECT COUNT(*) FROM results.lab_aggregate") == [(1,)]
