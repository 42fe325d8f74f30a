import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress

import pytest

from omop_gram.cli.stopping import stopped_by_sigterm
from omop_gram.db import Sql, open_database
from tests.support import sql

SIGNALS = [signal.SIGINT, signal.SIGTERM]
SERIES = "GENERATE_SERIES(1, 1000000)"
ENDLESS = f"SELECT MAX(CAST(a AS BIGINT) * b % 7) AS n FROM {SERIES} AS x(a), {SERIES} AS y(b)"
ENDLESS_ON_SPARK = "SELECT MAX(id % 7) AS n FROM RANGE(10000000000000)"
AT_ONCE_SECONDS = 10  # On a busy machine. The queries take hours.


@pytest.fixture(autouse=True)
def hears_ctrl_c():
    """Tests that a script starts in the background would be deaf to it, and the endless queries would go on."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_a_sigterm_that_a_library_swallows_is_repeated_but_not_while_cleaning_up():
    done = []

    def work():
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)
        try:
            for _ in range(1000):
                time.sleep(0.01)
            done.append("work")
        finally:
            time.sleep(0.5)
            done.append("cleaning up")

    with pytest.raises(KeyboardInterrupt), stopped_by_sigterm():
        work()
    assert done == ["cleaning up"]


@pytest.mark.parametrize("number", SIGNALS)
def test_a_signal_that_a_library_turns_into_an_error_is_no_fault(number):
    def work():
        with suppress(KeyboardInterrupt):
            signal.raise_signal(number)
        raise RuntimeError("Query interrupted")

    with pytest.raises(KeyboardInterrupt), stopped_by_sigterm():
        work()


def read(db, query):
    db.count(query)


def stage(db, query):
    with db.transaction(), db.staged(query):
        pass


@pytest.mark.parametrize("engine", ["duckdb", "postgres", "spark", "connect"])
@pytest.mark.parametrize(("number", "work"), [(signal.SIGINT, read), (signal.SIGTERM, stage)])
def test_a_signal_ends_the_query_and_leaves_the_connection_fit(dsn, engine, number, work):
    is_spark = engine in ("spark", "connect")
    with closing(open_database(dsn)) as db:
        db.count(Sql("SELECT 1 AS n"))
        start = time.monotonic()
        threading.Timer(3 if is_spark else 0.3, signal.pthread_kill, [threading.get_ident(), number]).start()
        with pytest.raises(KeyboardInterrupt), stopped_by_sigterm():
            work(db, Sql(ENDLESS_ON_SPARK if is_spark else ENDLESS))
        # The tests' Spark has one core, which a job that went on would keep.
        assert db.count(Sql("SELECT COUNT(*) AS n FROM RANGE(2)" if is_spark else "SELECT 2 AS n")) == 2
        assert time.monotonic() - start < AT_ONCE_SECONDS + 10 * is_spark


@pytest.mark.parametrize("number", SIGNALS)
def test_a_command_in_a_long_scan_stops_and_marks_its_run(dsn, number):
    sql(
        dsn,
        f"CREATE VIEW measurement AS SELECT 'K' AS measurement_source_value, n value_as_number FROM ({ENDLESS}) t",
    )
    command = [sys.executable, "-m", "omop_gram", "extract", "--only", "labs", "--dsn", dsn, "--verbose"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stderr if "Aggregating" in line)
            time.sleep(1)
            process.send_signal(number)
            assert process.wait(AT_ONCE_SECONDS) == 1
        finally:
            process.kill()
        assert process.stderr.read().endswith("Stopped. What had been finished is kept.\n")
    assert sql(dsn, "SELECT status FROM omop_gram.run") == [("failed",)]
