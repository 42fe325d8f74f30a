from tests.writeback.conftest import duckdb_site, open_dsn, site  # noqa: F401
