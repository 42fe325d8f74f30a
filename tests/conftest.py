import json
import os

import pytest
from click.testing import CliRunner
from hypothesis import settings

from benchmarks import SHARED
from omop_gram.cli import main
from tests import postgres
from tests.support import missing

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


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


@pytest.fixture(params=["duckdb", "postgres"])
def dsn(request):
    return request.getfixturevalue(f"{request.param}_dsn")


@pytest.fixture
def cli():
    """Runs a command, checks its exit status, and returns click's result, with `.json` if --json was passed."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        result.json = json.loads(result.stdout) if "--json" in arguments else None
        return result

    return run
