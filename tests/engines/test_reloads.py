"""On PostgreSQL, a snapshot from before a TRUNCATE sees an empty table. We must never be the one who holds it."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg
import pyarrow as pa
import pytest

import omop_gram
from omop_gram.db import Sql, TableName, open_database, postgresql
from omop_gram.errors import UnreachableError
from tests.support import load_rows, sql

N = pa.schema([("n", pa.int64())])
RELOAD = "TRUNCATE fact; INSERT INTO fact VALUES (1), (2), (3)"
SWAP = "ALTER TABLE fact RENAME TO old; CREATE TABLE fact AS VALUES (1), (2), (3); GRANT SELECT ON fact TO PUBLIC"


@pytest.fixture
def db(postgres_dsn):
    """As an account that may only SELECT, and of `other` only one column."""
    role = postgres_dsn.rpartition("/")[2]
    sql(
        postgres_dsn,
        f"""CREATE TABLE whole (x INT) PARTITION BY LIST (x); CREATE TABLE fact PARTITION OF whole DEFAULT;
        CREATE TABLE other (x INT, secret INT); CREATE TABLE hidden (x INT); CREATE VIEW seen AS SELECT * FROM fact;
        INSERT INTO fact VALUES (1); INSERT INTO other VALUES (1);
        CREATE ROLE {role} LOGIN; GRANT SELECT ON fact, whole, seen TO {role}; GRANT SELECT (x) ON other TO {role}""",
    )
    with closing(open_database(postgres_dsn.replace("postgres@", f"{role}@"))) as db:
        yield db


@contextmanager
def reloading(dsn, first, then="SELECT"):
    """An ETL that has run `first`, and that goes on and commits once somebody has waited for it."""

    def finish():
        deadline = time.monotonic() + 20
        while not etl.execute("SELECT FROM pg_locks WHERE NOT granted").fetchall() and time.monotonic() < deadline:
            time.sleep(0.005)
        etl.execute(then)
        etl.commit()

    with psycopg.connect(dsn) as etl, ThreadPoolExecutor(1) as thread:
        etl.execute(first)
        finished = thread.submit(finish)
        yield
        finished.result()


def table(name):
    return TableName(("public",), name)


def counting(db, name):
    return db.render("common/row_count", table=table(name))


def plainly(db, query):
    return db.count(query)


def staged(db, query):
    with db.staged(query) as copy:
        return db.count(Sql(f"SELECT n FROM {copy}"))


def in_a_snapshot(db, query):
    with db.transaction(snapshot=True):
        return db.count(query)


def beside_a_snapshot(db, query):
    with db.transaction(snapshot=True), db.started(query, N) as rows:
        return rows()["n"][0].as_py()


@pytest.mark.parametrize("read", [plainly, staged, in_a_snapshot, beside_a_snapshot])
@pytest.mark.parametrize(("name", "etl"), [("fact", RELOAD), ("seen", RELOAD), ("whole", RELOAD), ("fact", SWAP)])
def test_a_reading_that_waited_for_a_reload_sees_its_rows(postgres_dsn, db, read, name, etl):
    with reloading(postgres_dsn, etl):
        assert read(db, counting(db, name)) == 3


@pytest.mark.parametrize(("first", "second"), [("fact", "other"), ("other", "fact")])
def test_an_etl_may_truncate_in_either_order(postgres_dsn, db, first, second):
    queries = [counting(db, first), counting(db, second)]
    reloads = [f"TRUNCATE {name}; INSERT INTO {name} VALUES (1), (2)" for name in (first, second)]
    with reloading(postgres_dsn, *reloads), db.transaction(snapshot=True):
        assert list(map(db.count, queries)) == [2, 2]


def test_a_reload_of_a_table_that_the_snapshot_did_not_foresee_is_worth_a_retry(postgres_dsn, db):
    with pytest.raises(UnreachableError, match="fact was reloaded"), db.transaction(snapshot=True):  # noqa: PT012
        db.count(counting(db, "other"))
        sql(postgres_dsn, RELOAD)
        db.count(counting(db, "seen"))


def test_a_transaction_gives_way_to_an_etl_that_waits_for_it(postgres_dsn, db, monkeypatch):
    monkeypatch.setattr(postgresql, "LOCK_WAIT_SECONDS", 0.3)
    with (
        reloading(postgres_dsn, RELOAD, "TRUNCATE other"),
        pytest.raises(UnreachableError, match="locked a table"),
        db.transaction(reading=[table("other")]),
    ):
        db.count(counting(db, "fact"))


def test_a_transaction_holds_what_it_names_and_may_read(postgres_dsn, db):
    with (
        db.transaction(writing=list(map(table, ["seen", "hidden", "absent"]))),
        pytest.raises(psycopg.OperationalError),
    ):
        sql(postgres_dsn, "SET lock_timeout = 1; TRUNCATE fact")


def test_a_writer_waits_for_other_writers(postgres_dsn, db):
    with (
        closing(open_database(postgres_dsn)) as owner,
        reloading(postgres_dsn, "INSERT INTO fact VALUES (2)"),
        owner.transaction(writing=[table("fact")]),
    ):
        assert owner.count(counting(owner, "fact")) == 2


def test_the_accounts_own_lock_timeout_ends_the_wait(postgres_dsn, db):
    with (
        closing(open_database(f"{postgres_dsn}?options=-clock_timeout=100")) as hasty,
        psycopg.connect(postgres_dsn) as etl,
    ):
        etl.execute(RELOAD)
        with pytest.raises(UnreachableError, match="locked a table"):
            hasty.count(counting(hasty, "fact"))


@pytest.mark.parametrize(("name", "output"), [("condition_occurrence", "visit_code"), ("measurement", "lab_aggregate")])
def test_extract_publishes_what_the_reload_brought(postgres_dsn, name, output):
    people = [1, 2]
    diagnosis = {"condition_source_value": "I50.9", "condition_start_date": "2020-01-01"}
    result = {"value_as_number": 1, "measurement_date": "2020-01-01"}
    load_rows(
        postgres_dsn,
        person=[{"person_id": n, "year_of_birth": 1950} for n in people],
        condition_occurrence=[{"condition_occurrence_id": n, "person_id": n, **diagnosis} for n in people],
        measurement=[{"measurement_id": n, "person_id": n, "measurement_source_value": n, **result} for n in people],
    )
    reload = f"CREATE TEMP TABLE kept AS TABLE {name}; TRUNCATE {name}; INSERT INTO {name} TABLE kept"
    with reloading(postgres_dsn, reload), omop_gram.connect(postgres_dsn) as warehouse:
        assert omop_gram.extract(warehouse).table_rows[output] == 2
