import json
import os
import shutil

import pytest
import sqlalchemy
from click.testing import CliRunner
from hypothesis import settings

from benchmarks import SHARED
from omop_gram.cli import main
from tests import postgres, spark
from tests.support import missing

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# Under this name, PostgreSQL is reached as SQL Server or Snowflake would be.
sqlalchemy.dialects.registry.register("generic", "sqlalchemy.dialects.postgresql.psycopg", "dialect")


def pytest_addoption(parser):
    engines = ["duckdb", "postgres", "generic", "spark", "connect"]
    parser.addoption("--engine", action="append", choices=engines, help="What `dsn` is.  [default: duckdb, postgres]")


def pytest_generate_tests(metafunc):
    if "engine" in metafunc.fixturenames and not any(
        "engine" in mark.args[0] for mark in metafunc.definition.iter_markers("parametrize")
    ):
        usual = ["duckdb"] if metafunc.definition.get_closest_marker("one_engine") else ["duckdb", "postgres"]
        metafunc.parametrize("engine", metafunc.config.getoption("engine") or usual)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Spark is slow to start, so one worker takes all its tests."""
    for item in items:
        engine = item.callspec.params.get("engine") if hasattr(item, "callspec") else None
        if "spark_server" in item.fixturenames or engine in ("spark", "connect"):
            item.add_marker(pytest.mark.xdist_group("spark"))


@pytest.fixture(autouse=True)
def away_from_users_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("OMOP_GRAM_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        missing(f"The folder of public data, {SHARED},")
    return SHARED


@pytest.fixture(scope="session")
def postgres_server():
    if not postgres.binaries():
        missing("PostgreSQL")
    with postgres.Server() as server:
        yield server


@pytest.fixture
def postgres_dsn(postgres_server):
    return postgres_server.new_database()


@pytest.fixture
def duckdb_dsn(tmp_path):
    return f"duckdb:///{tmp_path / 'warehouse.duckdb'}"


@pytest.fixture
def generic_dsn(postgres_dsn):
    return postgres_dsn.replace("postgresql://", "generic://")


@pytest.fixture(scope="session")
def spark_server(tmp_path_factory):
    if not shutil.which("java"):
        missing("Java")
    with spark.Server(tmp_path_factory.mktemp("spark")) as server:
        yield server


@pytest.fixture
def spark_dsn(spark_server):
    spark_server.empty()
    return "spark://"


@pytest.fixture
def connect_dsn(spark_server):
    spark_server.empty()
    return spark_server.connect_dsn


@pytest.fixture
def dsn(request, engine):
    return request.getfixturevalue(f"{engine}_dsn")


@pytest.fixture
def cli():
    """Runs a command, checks its exit status, and returns click's result, with `.json` if --json was passed."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        result.json = json.loads(result.stdout) if "--json" in arguments else None
        return result

    return run
