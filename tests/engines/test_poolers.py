"""Behind PgBouncer: a session of our own works, and one that is shared is refused before anything is set."""

from contextlib import ExitStack, closing

import psycopg
import pyarrow as pa
import pytest

from omop_gram.db import Sql, open_database, poolers
from tests.pgbouncer import pooled
from tests.support import sql

LEFT_BEHIND = """SELECT name FROM pg_settings WHERE source = 'session' AND name !~ '^(application|transaction)_'
UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory'"""


def on_each_server(dsn, count, query):
    with ExitStack() as clients:
        return [clients.enter_context(psycopg.connect(dsn)).execute(query).fetchall() for _ in range(count)]


@pytest.mark.parametrize(("servers", "rotates"), [(1, 0), (3, 0), (2, 1), (3, 1)])
def test_transaction_mode_is_refused_even_when_the_pool_is_idle(cli, postgres_server, postgres_dsn, servers, rotates):
    pool = {"pool_mode": "transaction", "default_pool_size": servers, "server_round_robin": rotates}
    with pooled(postgres_server, postgres_dsn, **pool) as dsn:
        before = on_each_server(dsn, servers, LEFT_BEHIND)
        assert "pool_mode = session" in cli("extract", "--dsn", dsn, status=2).stderr
        assert on_each_server(dsn, servers, LEFT_BEHIND) == before


@pytest.mark.parametrize("servers", [1, 2])
def test_session_mode_works_and_leaves_nothing(postgres_server, postgres_dsn, servers, monkeypatch):
    monkeypatch.setattr(poolers, "ANSWER_SECONDS", 0.2)
    with pooled(postgres_server, postgres_dsn, pool_mode="session", default_pool_size=servers) as dsn:
        before = sql(dsn, LEFT_BEHIND)
        with (
            closing(open_database(dsn)) as db,
            db.lock("a test"),
            db.staged(pa.table({"n": [7]})) as table,
            db.transaction(snapshot=True),
            db.started(Sql("SELECT 1 AS n"), pa.schema([("n", pa.int64())])) as rows,
        ):
            assert (db.count(Sql(f"SELECT n FROM {table}")), rows()["n"].to_pylist()) == (7, [1])
        assert sql(dsn, LEFT_BEHIND) == before
