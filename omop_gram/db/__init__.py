"""Which database: opens a URL, and renders and runs sql/. Only this package knows an engine's name."""

import time

from omop_gram.db.database import Database, Rows
from omop_gram.db.dsn import refuse_spark_password, server_url
from omop_gram.db.templates import Sql, TableName
from omop_gram.errors import InputError, UnreachableError
lazy from omop_gram.db.duckdb import DuckDB
lazy from omop_gram.db.generic import Generic
lazy from omop_gram.db.postgresql import PostgreSQL
lazy from omop_gram.db.spark import Spark

__all__ = ["Database", "Rows", "Sql", "TableName", "open_database"]

RETRY_PAUSES = (0.5, 1, 2)


def open_database(dsn: str, *, read_only: bool = False, create: bool = True) -> Database:
    """`read_only` lets other readers share a database file; `create` makes a missing one."""
    for pause in RETRY_PAUSES:
        try:
            return _open(dsn, read_only, create)
        except UnreachableError:
            time.sleep(pause)
    return _open(dsn, read_only, create)


def _open(dsn: str, read_only: bool, create: bool) -> Database:
    scheme, _, rest = dsn.partition("://")
    if scheme == "duckdb" and rest[:1] in ("", "/"):
        return DuckDB(rest[1:], read_only=read_only, create=create)
    if scheme in ("spark", "sc"):
        refuse_spark_password(dsn)
        try:
            return Spark(dsn, create=create)
        except ImportError:
            raise InputError('Spark is an extra. In your clone of omop-gram, run: pip install ".[spark]"') from None
    url = server_url(dsn)
    return PostgreSQL(url) if url.get_backend_name() in ("postgresql", "postgres") else Generic(url)
