import functools

import pytest

from tests.schedule import site


@pytest.fixture(scope="session")
def original(request, tmp_path_factory):
    """For an engine: the site's DSN, its folder and its server. Tests work on copies."""

    @functools.cache
    def made(engine):
        folder = tmp_path_factory.mktemp("site")
        server = request.getfixturevalue("postgres_server") if engine == "postgres" else None
        dsn = server.new_database() if server else f"duckdb:///{folder / 'warehouse.duckdb'}"
        site.set_up(dsn, folder)
        return dsn, folder, server

    return made
