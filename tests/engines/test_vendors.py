"""The adapter for SQL Server, Snowflake and Databricks, through their SQLAlchemy dialects and stand-in drivers."""

from contextlib import closing

import pyarrow as pa
import pytest

import omop_gram
from omop_gram.db import Sql, TableName, open_database
from omop_gram.warehouse.schemas import columns
from tests.engines import stand_ins
from tests.extraction.test_diagnoses import PEOPLE, VISITS, condition
from tests.support import load_rows

MOST_LISTINGS = 20


@pytest.fixture(params=stand_ins.DSNS)
def server(request, monkeypatch):
    return stand_ins.Server(request.param, monkeypatch)


@pytest.fixture
def db(server):
    with closing(open_database(stand_ins.DSNS[server.engine])) as db:
        yield db


def test_the_dsn_gives_the_schema_and_a_new_one_has_no_tables(db):
    assert db.schema_path(None) == ("clinic", "cdm")
    assert db.schema_path("research.ours") == ("research", "ours")
    assert db.tables(db.schema_path("absent")) == {}


def test_a_schema_and_its_view_may_be_in_another_database(server, db):
    db.create(table := TableName(db.default_schema, "fact"), columns(text="code"))
    db.insert(table, pa.table({"code": ["it's µ"]}))
    for _ in range(2):
        db.create_schema(schema := db.schema_path("research.ours"))
    rows = db.render("common/select_rows", table=table, columns=["code"], where={"code": "it's µ"})
    db.execute(db.view_statement(TableName(schema, "seen"), rows))
    assert list(db.tables(schema)) == [TableName(schema, "seen")]
    assert server.store.execute("FROM research.ours.seen").fetchall() == [("it's µ",)]


def test_a_long_list_keeps_its_meaning(db):
    listed = ", ".join(map(str, range(20_001)))
    with db.staged(pa.table({"n": [-1, 0, 9_999, 10_000, 20_000, 20_001, None]})) as table:
        rows = db.render("common/select_rows", table=table, columns=["n"], where={})
        assert db.count(Sql(f"SELECT COUNT(*) AS n FROM ({rows}) AS t WHERE n > 0 AND n IN ({listed})")) == 3
        assert db.count(Sql(f"SELECT COUNT(*) AS n FROM ({rows}) AS t WHERE n NOT IN ({listed})")) == 2


@pytest.mark.parametrize("results_schema", ["omop_gram", "research.ours"])
def test_extract_gives_its_worked_answer_with_few_listings(server, results_schema):
    dsn = stand_ins.DSNS[server.engine]
    result = {"person_id": 1, "measurement_date": "2020-01-01", "measurement_source_value": "K"}
    load_rows(
        dsn,
        person=PEOPLE,
        visit_occurrence=VISITS,
        condition_occurrence=[condition("4280") | {"condition_occurrence_id": 1}],
        measurement=[result | {"measurement_id": n, "value_as_number": n} for n in (3, 4, 5)],
    )
    server.listings = 0
    with omop_gram.connect(dsn, results_schema=results_schema) as warehouse:
        extracted = omop_gram.extract(warehouse)
        assert server.listings <= MOST_LISTINGS
        assert extracted.visit_code.code.tolist() == ["428.0"]
        assert extracted.lab_aggregate[["code", "n_results", "mean"]].to_numpy().tolist() == [["K", 3, 4]]
    left = server.store.execute("SELECT table_name FROM duckdb_tables() WHERE table_name ILIKE '%omop_gram%'")
    assert left.fetchall() == []
