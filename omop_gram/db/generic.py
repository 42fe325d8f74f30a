"""Any other engine that SQLAlchemy reaches and that we have a dialect for: SQL Server, Snowflake, Databricks."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import pyarrow as pa
import sqlalchemy
from sqlalchemy.engine import ObjectKind
from sqlglot import exp

from omop_gram.db import dialects
from omop_gram.db.database import Database, Tables
from omop_gram.db.file_lock import file_lock
from omop_gram.db.templates import TableName
from omop_gram.errors import InputError, OmopGramError, UnreachableError

FETCHED_ROWS = 50_000
INSERTED_ROWS = 1000  # The most that SQL Server takes in one VALUES.


class Generic(Database):
    def __init__(self, url: sqlalchemy.URL) -> None:
        self.location = f"{url.get_backend_name()} database {url.database or ''}".strip()
        self.address = f"{url.host}:{url.port or ''}/{url.database or ''}"
        self._url = url
        try:
            self.engine = url.get_dialect().name
            if self.engine not in dialects.DIALECTS:
                raise InputError(
                    f"The DSN's engine, {self.engine}, is not supported. "
                    "Use duckdb, postgresql, spark, sc, mssql, snowflake or databricks."
                )
            pool = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        except ImportError, sqlalchemy.exc.NoSuchModuleError:
            raise InputError(f"SQLAlchemy has no driver for {url.drivername}. Check the DSN, or install it.") from None
        try:
            self._connection = pool.connect().execution_options(no_parameters=True)
        except sqlalchemy.exc.DBAPIError as error:
            is_refused = re.search("login failed|password|authenticat", str(error.orig), re.IGNORECASE)
            # Retrying a refused login could lock the account.
            raise (InputError if is_refused else UnreachableError)(self._message(error)) from None
        self.default_schema = (pool.dialect.default_schema_name or "",)

    def _execute(self, sql: str) -> None:
        statement = dialects.parsed(sql)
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
        with self.transaction():
            if not sqlalchemy.inspect(self._connection).has_schema(".".join(schema)):
                self.execute("common/create_schema", schema=TableName(schema[:-1], schema[-1]))

    def tables(self, schema: tuple[str, ...]) -> dict[TableName, dict[str, str]]:
        with self.transaction():
            found = sqlalchemy.inspect(self._connection).get_multi_columns(".".join(schema), kind=ObjectKind.ANY)
        return {
            TableName(schema, str(table)): {str(column["name"]): _type_name(column["type"]) for column in columns}
            for (_, table), columns in found.items()
        }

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
            *re.findall(r"(?:password|pwd|token|secret)=([^;]+)", options, re.IGNORECASE),
        ]:
            cause = cause.replace(secret, "***") if secret else cause
        return f"{self.location}: {cause}"

    @contextmanager
    def transaction(self, *, snapshot: bool = False, reading: Tables = (), writing: Tables = ()) -> Iterator[None]:
        if self._connection.in_transaction():
            yield
            return
        with self._explained(), self._connection.begin():
            yield

    def lock(self, name: str) -> AbstractContextManager[None]:
        return file_lock(f"{self.location} on {self._url.host}", name)

    def may(self, privilege: str, table: TableName) -> bool:
        return True  # There is no common way to ask, so a missing right shows when it is used.

    def close(self) -> None:
        self._connection.close()


def _type_name(stored: object) -> str:
    return type(stored).__name__.upper().replace("DATETIME", "TIMESTAMP")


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
