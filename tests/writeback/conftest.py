import pytest

import omop_gram
from tests.writeback.site import Site


@pytest.fixture
def open_dsn(dsn):
    """While one connection holds a DuckDB file, the others start several times as fast."""
    with omop_gram.connect(dsn):
        yield dsn


@pytest.fixture
def site(open_dsn):
    return Site(open_dsn).create()


@pytest.fixture
def duckdb_site(duckdb_dsn):
    return Site(duckdb_dsn).create()


@pytest.fixture
def postgres_site(postgres_dsn):
    return Site(postgres_dsn).create()
