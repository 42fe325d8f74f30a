"""Any other engine that SQLAlchemy reaches and that we have a dialect for: SQL Server, Snowflake, Databricks."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import dropwhile
from typing import Any

import pyarrow as pa
import sqlalchemy
from sqlglot import exp

from omop_gram.db import dialects
from omop_gram.db.database import CATALOG, Database, Tables
from omop_gram.db.templates import TEMPORARY_PREFIX, TableName
from omop_gram.errors import InputError, OmopGramError, UnreachableError

FETCHED_ROWS = 50_000
INSERTED_ROWS = 1000  # The most that SQL Server takes in one VALUES.
_SECRET = "password|pwd|token|secret"
_CURRENT_SCHEMA = {
    "postgresql": "SELECT CURRENT_DATABASE(), CURRENT_SCHEMA()",
    "mssql": "SELECT DB_NAME(), SCHEMA_NAME()",
    "snowflake": "SELECT CURRENT_DATABASE(), CURRENT_SCHEMA()",
    "databricks": "SELECT CURRENT_CATALOG(), CURRENT_SCHEMA()",
}
# Types whose names would mislead. Those that are renamed to none of ours are read through a cast.
_TYPE_NAMES = {
    "mssql": {"DATETIME": "TIMESTAMP", "DATETIME2": "TIMESTAMP", "DATETIMEOFFSET": "INSTANT", "TEXT": "LONG TEXT"},
    "snowflake": {"TIMESTAMP_LTZ": "INSTANT", "TIMESTAMP_TZ": "INSTANT"},
    "databricks": {"TIMESTAMP": "INSTANT"},
}


class Generic(Database):
    def __init__(self, url: sqlalchemy.URL) -> None:
        self.location = f"{url.get_backend_name()} database {url.database or ''}".strip()
        self._url = url
        self._listed: dict[tuple[str, ...], dict[TableName, dict[str, str]]] = {}  # Listing is slow: once a run.
        try:
            self.engine = url.get_dialect().name
            if self.engine not in _CURRENT_SCHEMA:
                raise InputError(
                    f"The DSN's engine, {self.engine}, is not supported. "
                    "Use duckdb, postgresql, spark, sc, mssql, snowflake or databricks."
                )
            pool = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        except ImportError, sqlalchemy.exc.NoSuchModuleError:
            raise InputError(f"SQLAlchemy has no driver for {url.drivername}. Check the DSN, or install it.") from None
        except ValueError, sqlalchemy.exc.ArgumentError:  # Their messages may quote a piece of a password.
            raise InputError(f"The DSN is not one that the driver for {url.drivername} takes.") from None
        try:
            self._connection = pool.connect().execution_options(no_parameters=True)
        except sqlalchemy.exc.DBAPIError as error:
            is_refused = re.search("login failed|password|authenticat", str(error.orig), re.IGNORECASE)
            # Retrying a refused login could lock the account.
            raise (InputError if is_refused else UnreachableError)(self._message(error)) from None
        with self.transaction():
            current = self._connection.exec_driver_sql(_CURRENT_SCHEMA[self.engine]).one()
        # With its catalog, because a view in another one would look there for our tables.
        self.default_schema = tuple(self._ours(part or "") for part in current)
        self.address = f"{url.host or url.query.get('dsn', '')}:{url.port or ''}/{self.default_schema[0]}"

    def schema_path(self, name: str | None) -> tuple[str, ...]:
        path = super().schema_path(name)
        if not all(path):
            raise InputError("The DSN names no database or no schema. Add them, or give schemas as database.schema.")
        return tuple(part.lower() if self.engine == "databricks" else self._ours(part) for part in path)

    def _ours(self, stored: str) -> str:
        """As in SQLAlchemy, a lower-case name stands for the upper-case one that Snowflake stores."""
        return stored.lower() if self.engine == "snowflake" and stored.isupper() else stored

    def _execute(self, sql: str) -> None:
        statement = dialects.parsed(sql)
        is_definition = isinstance(statement, exp.Create | exp.Alter | exp.Drop)
        if is_definition and not next(statement.find_all(exp.Table)).name.startswith(TEMPORARY_PREFIX):
            self.refresh()
        if not isinstance(statement, exp.Analyze):  # These engines keep their own statistics.
            with self.transaction():
                self._connection.exec_driver_sql(dialects.written(statement, self.engine))

    def _batches(self, sql: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        query = dialects.translated(sql, self.engine)
        with (
            self.transaction(),
            self._connection.exec_driver_sql(query, execution_options={"stream_results": True}) as result,
        ):
            names = [name.lower() for name in result.keys()]  # noqa: SIM118
            for rows in result.partitions(FETCHED_ROWS):
                found = dict(zip(names, zip(*rows, strict=True), strict=True))
                yield pa.record_batch([_array(found[column.name.lower()], column.type) for column in schema], schema)

    def _insert(self, table: TableName, batch: pa.RecordBatch) -> None:
        with self.transaction():
            for start in range(0, len(batch), INSERTED_ROWS):
                rows = list(zip(*map(_values, batch.slice(start, INSERTED_ROWS).columns), strict=True))
                self.execute("common/insert_rows", table=table, columns=batch.schema.names, rows=rows)

    def create_schema(self, schema: tuple[str, ...]) -> None:
        if self.engine == "databricks":
            exists = bool(self._databricks_metadata("schemas", schema))
        else:
            stored = tuple(part.upper() if self.engine == "snowflake" and part.islower() else part for part in schema)
            exists = bool(self.count("common/schema_count", schema=stored, within=schema[:-1]))
        if not exists:
            catalog = () if self.engine == "postgresql" else schema[:-1]
            self.execute("common/create_schema", schema=TableName(catalog, schema[-1]))

    def tables(self, schema: tuple[str, ...]) -> dict[TableName, dict[str, str]]:
        """In one call. SQLAlchemy's inspector makes one for each table, and on Databricks fails for a new schema."""
        if not (self._locks and schema in self._listed):
            tables: dict[TableName, dict[str, str]] = {}
            for table, column, kind in self._columns(schema):
                named = _TYPE_NAMES.get(self.engine, {}).get(kind.upper(), kind.upper())
                tables.setdefault(TableName(schema, self._ours(table)), {})[self._ours(column)] = named
            self._listed[schema] = tables
        return self._listed[schema]

    def _columns(self, schema: tuple[str, ...]) -> list[tuple[str, str, str]]:
        if self.engine == "databricks":
            return [
                (it.TABLE_NAME, it.COLUMN_NAME, it.TYPE_NAME) for it in self._databricks_metadata("columns", schema)
            ]
        rows = self.query("common/catalog", CATALOG, schema=schema, within=schema[:-1]).to_pylist()
        exact = [row for row in rows if self._ours(row["table_schema"]) == schema[-1]]
        found = exact or rows * (self.engine == "mssql")  # Only there does another letter case reach the schema.
        return [(row["table_name"], row["column_name"], row["data_type"]) for row in found]

    def _databricks_metadata(self, kind: str, schema: tuple[str, ...]) -> list[Any]:
        """From the driver, because `hive_metastore` has no information schema. It takes the name for a pattern."""
        driver_error = self._connection.dialect.loaded_dbapi.Error
        try:
            with closing(self._connection.connection.cursor()) as cursor:
                rows = getattr(cursor, kind)(catalog_name=schema[0], schema_name=schema[1]).fetchall()
        except driver_error as error:
            wrapped = sqlalchemy.exc.DBAPIError(None, None, error)
            raise OmopGramError(self._message(wrapped)) from None
        return [row for row in rows if row.TABLE_SCHEM.lower() == schema[1]]

    def refresh(self) -> None:
        self._listed.clear()

    def _staging_schema(self) -> tuple[str, ...]:
        """Databricks has temporary tables only on SQL warehouses and the latest runtimes."""
        if self.engine != "databricks":
            return ()
        if not self.tables(schema := self.own_schema or self.default_schema):
            self.create_schema(schema)
        return schema

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlalchemy.exc.DBAPIError as error:
            raise (UnreachableError if error.connection_invalidated else OmopGramError)(self._message(error)) from None

    def _message(self, error: sqlalchemy.exc.DBAPIError) -> str:
        if isinstance(error, sqlalchemy.exc.DataError | sqlalchemy.exc.IntegrityError):
            return f"{self.location}: a value does not fit its column's type or constraints ({type(error).__name__})"
        cause = str(error.orig).partition("\n")[0]
        options = ";".join(f"{name}={value}" for name, value in self._url.query.items())
        for secret in [
            self._url.password,
            *re.findall(f"(?:{_SECRET})=([^;]+)", options, re.IGNORECASE),
        ]:
            cause = cause.replace(secret, "***") if secret else cause
        # After an unescaped &, the rest of a password is taken for an option, which the driver does not know.
        for name in dropwhile(lambda name: not re.search(_SECRET, name, re.IGNORECASE), self._url.query):
            cause = re.sub(f"([\"']){re.escape(name)}", r"\1***", cause)
        return f"{self.location}: {cause}"

    @contextmanager
    def transaction(self, *, snapshot: bool = False, reading: Tables = (), writing: Tables = ()) -> Iterator[None]:
        if self._connection.in_transaction():
            yield
            return
        try:
            with self._explained(), self._connection.begin():
                yield
        except BaseException:
            self.refresh()  # Tables that it made may be gone.
            raise

    def close(self) -> None:
        self._connection.close()


def _values(column: pa.Array) -> list[Any]:
    values = column.to_pylist()
    return (
        [None if items is None else json.dumps(items) for items in values] if pa.types.is_list(column.type) else values
    )


def _array(values: Sequence[Any], declared: pa.DataType) -> pa.Array:
    """Drivers return sums as decimals, and flags as numbers."""
    if pa.types.is_list(declared):
        return pa.array([text and json.loads(text) for text in values], declared)
    convert = {pa.int64(): int, pa.float64(): float, pa.bool_(): bool}.get(declared)
    if convert:
        return pa.array([None if value is None else convert(value) for value in values], declared)
    return pa.array(values).cast(declared)
