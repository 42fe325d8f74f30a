"""Which database: opens a URL, and renders and runs sql/. Only this package knows an engine's name."""

import time

from omop_gram.db.database import Database, Rows
from omop_gram.db.templates import Sql, TableName
from omop_gram.errors import InputError, UnreachableError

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
        from omop_gram.db.duckdb import DuckDB

        return DuckDB(rest[1:], read_only=read_only, create=create)
    if scheme in ("spark", "sc"):
        try:
            from omop_gram.db.spark import Spark

            return Spark(dsn, create=create)
        except ImportError:
            raise InputError("Spark is an extra. Install it with: pip install 'omop-gram[spark]'") from None

    import sqlalchemy

    try:
        url = sqlalchemy.make_url(dsn)
    except sqlalchemy.exc.ArgumentError, ValueError:
        url = None
    # An unescaped @, or `;password=`, would put the password in the host's or database's name, which errors print.
    if url is None or {"@", "="} & set(f"{url.host}{url.database}") or scheme == "duckdb":
        raise InputError(
            "The DSN is not a URL such as duckdb:///warehouse.duckdb or postgresql://user:password@host/database. "
            "Options follow a question mark. In a password, write @ as %40."
        )
    if url.get_backend_name() in ("postgresql", "postgres"):
        from omop_gram.db.postgresql import PostgreSQL

        return PostgreSQL(url)

    from omop_gram.db.generic import Generic

    return Generic(url)
