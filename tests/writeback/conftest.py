import pytest

from tests.writeback.site import Site


@pytest.fixture
def site(dsn):
    return Site(dsn).create()


@pytest.fixture
def duckdb_site(duckdb_dsn):
    return Site(duckdb_dsn).create()


@pytest.fixture
def postgres_site(postgres_dsn):
    return Site(postgres_dsn).create()
