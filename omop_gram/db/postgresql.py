"""PostgreSQL through psycopg. Rows move by COPY, in both directions."""

import io
import itertools
import logging
import math
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy
from pyarrow import csv

from omop_gram.db import poolers
from omop_gram.db.database import Database, Tables
from omop_gram.db.templates import Sql, TableName, as_sql
from omop_gram.errors import InputError, OmopGramError, UnreachableError

log = logging.getLogger(__name__)

CHUNK_BYTES = 32 << 20
LOCK_WAIT_SECONDS = 5
# Far below `deadlock_timeout`, so that we give way before the server would end an ETL that waits for us.
LOCK_ATTEMPT = "50ms"
LONGEST_PAUSE_SECONDS = 2
ATTEMPTS_IN_SILENCE = 5
_LOST_OR_BUSY = ("08", "40", "53300", "55P03", "57P")  # SQLSTATE prefixes
_REFUSED_AT_LOGIN = ("authentication failed", "does not exist", "no password supplied", "pg_hba.conf")
# Histograms are written eight times as fast. A server without lz4, or one that names a method, keeps its own.
_PREFER_LZ4 = """SELECT set_config(name, 'lz4', FALSE) FROM pg_settings
WHERE name = 'default_toast_compression' AND source = 'default' AND 'lz4' = ANY(enumvals)"""


class _ReloadedError(UnreachableError):
    """A table was truncated or swapped after the snapshot began, so the snapshot cannot see its rows."""


class PostgreSQL(Database):
    engine = "postgresql"
    takes_scripts = True
    longest_array = 8_000_000  # Each number takes about 20 bytes of the server's memory, whatever `work_mem` is.

    def __init__(self, url: sqlalchemy.URL, *, is_second: bool = False) -> None:
        self.location = f"PostgreSQL database {url.database or ''}".strip()
        self._url = url
        self._named: set[TableName] = set()  # Every table that a template was given.
        self._in_snapshot = self._holds_locks = False
        self._has_room_for_second = True
        with self._explained(), ExitStack() as unless_ready:
            self._connection = unless_ready.enter_context(closing(_connected(url)))
            if not is_second and poolers.is_pooled(self._connection):
                with closing(_connected(url)) as other:
                    self._has_room_for_second = poolers.refuse_shared_session(self._connection, other)
            self._execute("SET standard_conforming_strings = on; SET DateStyle = ISO; SET extra_float_digits = 3")
            self._execute("SET jit = off")  # Compiling wide aggregates takes longer than it saves.
            # Every join is of whole tables, and one wrong estimate of a filter would make a nested loop take hours.
            self._execute("SET enable_nestloop = off")
            self._execute(_PREFER_LZ4)
            (schema,) = self._column("SELECT current_schema()")
            (milliseconds,) = self._column("SELECT setting FROM pg_settings WHERE name = 'lock_timeout'")
            self.is_read_only = self._column("SHOW transaction_read_only") == ["on"]
            unless_ready.pop_all()
        reached = self._connection.info
        self.address = f"{reached.host}:{reached.port}/{reached.dbname}"
        self.default_schema = (schema or "public",)
        self._patience = int(milliseconds) / 1000 or math.inf

    def schema_path(self, name: str | None) -> tuple[str, ...]:
        path = super().schema_path(name)
        if len(path) == 2 and path[0] != self._connection.info.dbname:
            raise InputError(f"The schema {name} is in another database than the connection's.")
        if len(path[-1].encode()) > 63:
            raise InputError(f"The schema name {name} is longer than PostgreSQL's 63 bytes.")
        return path[-1:]

    def _execute(self, sql: str) -> None:
        self._connection.execute(sql.encode())

    def _column(self, sql: str) -> list[Any]:
        return [value for (value,) in self._connection.execute(sql.encode())]

    def render(self, statement: str, /, **parameters: Any) -> Sql:
        self._named.update(given for given in parameters.values() if isinstance(given, TableName) and given.schema)
        return super().render(statement, **parameters)

    def _batches(self, sql: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        statement = self.render("postgresql/copy_out", query=Sql(sql), columns=list(schema))
        chunk = bytearray()
        with self._reading(sql), self._copy(statement) as copy:
            for row in copy:
                chunk += row
                if len(chunk) > CHUNK_BYTES:
                    yield from _parsed(bytes(chunk), schema)
                    chunk.clear()
        if chunk:
            yield from _parsed(bytes(chunk), schema)

    def _insert(self, table: TableName, batch: pa.RecordBatch) -> None:
        text = io.BytesIO()
        flat = [_array_literals(column) if pa.types.is_list(column.type) else column for column in batch.columns]
        csv.write_csv(pa.record_batch(flat, batch.schema.names), text, csv.WriteOptions(include_header=False))
        statement = self.render("postgresql/copy_in", table=table, columns=batch.schema.names)
        with self._copy(statement) as copy:
            copy.write(text.getbuffer())

    @contextmanager
    def _copy(self, statement: Sql) -> Iterator[psycopg.Copy]:
        try:
            with self._connection.cursor().copy(statement.encode()) as copy:
                yield copy
        except KeyboardInterrupt:
            # Before the first row, psycopg cancels the COPY but leaves the connection in it.
            libpq = self._connection.pgconn
            while result := libpq.get_result():
                if result.status == psycopg.pq.ExecStatus.COPY_IN:
                    libpq.put_copy_end(b"stopped")
                elif result.status == psycopg.pq.ExecStatus.COPY_OUT:
                    libpq.get_copy_data(0)
            raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self._error(error) from None

    def _error(self, error: psycopg.Error) -> OmopGramError:
        state = error.sqlstate or ""
        cause = error.diag.message_primary or str(error).splitlines()[0]
        if isinstance(error, psycopg.DataError):
            cause = f"a value does not fit its column's type ({type(error).__name__})"
        message = f"{self.location}: {cause}"
        if state in ("42501", "25006", "2BP01") or (not state and any(words in cause for words in _REFUSED_AT_LOGIN)):
            return InputError(message)
        if state.startswith(_LOST_OR_BUSY) or (not state and isinstance(error, psycopg.OperationalError)):
            return UnreachableError(message)
        return OmopGramError(message)

    @contextmanager
    def transaction(self, *, snapshot: bool = False, reading: Tables = (), writing: Tables = ()) -> Iterator[None]:
        snapshot = snapshot and self._is_idle
        with self._explained():
            read = self._permitted("SELECT", {*reading, *writing, *(self._named if snapshot else ())})
            written = self._permitted("UPDATE, DELETE", writing)
        locking = [f"LOCK {name} IN SHARE ROW EXCLUSIVE MODE" for name in written]
        with self._locked([*locking, *(f"EXPLAIN SELECT FROM {name}" for name in read)], snapshot=snapshot):
            yield

    def _permitted(self, privileges: str, tables: Tables) -> list[str]:
        if not tables:
            return []
        return self._column(self.render("postgresql/permitted_table", tables=tables, privileges=privileges))

    @property
    def _is_idle(self) -> bool:
        return self._connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE

    def _reading(self, query: str) -> AbstractContextManager[None]:
        """COPY and CREATE TABLE AS take their snapshot before their locks, so after a TRUNCATE they see no rows.

        Unlike LOCK, planning a query locks materialised views too, and needs rights only on the columns that it reads.
        """
        return self._locked([f"EXPLAIN {query}"])

    @contextmanager
    def _locked(self, locking: list[str], *, snapshot: bool = False) -> Iterator[None]:
        """A transaction that starts with statements that take locks."""
        if self._is_idle:
            self._in_snapshot, self._holds_locks = snapshot, False
        with self._explained(), self._begun_when_free(locking, snapshot):
            self._holds_locks |= bool(locking)
            yield
            if snapshot:
                self._refuse_reloaded_tables()

    def _begun_when_free(self, locking: list[str], snapshot: bool) -> AbstractContextManager[object]:
        """Waits between attempts, not during them. Locks that are held meanwhile may be what the ETL waits for."""
        deadline = time.monotonic() + (LOCK_WAIT_SECONDS if self._holds_locks else self._patience)
        for attempt in itertools.count(1):
            with suppress(psycopg.errors.LockNotAvailable, *[_ReloadedError] * snapshot), ExitStack() as begun:
                begun.enter_context(self._connection.transaction())
                if snapshot:
                    self._execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                if locking:
                    self._execute("\n;".join([f"SET LOCAL lock_timeout = '{LOCK_ATTEMPT}'", *locking]))
                    self._execute("SET LOCAL lock_timeout = DEFAULT")
                    self._refuse_reloaded_tables()
                return begun.pop_all()
            if time.monotonic() > deadline:
                break
            if attempt == ATTEMPTS_IN_SILENCE:
                log.warning("Waiting for a table that another program has locked, as an ETL does while it reloads.")
            time.sleep(min(attempt / 10, LONGEST_PAUSE_SECONDS))
        raise UnreachableError(f"{self.location}: another program has locked a table, as an ETL does while it reloads.")

    def _refuse_reloaded_tables(self) -> None:
        if self._in_snapshot and (tables := self._column(self.render("postgresql/reloaded_table"))):
            raise _ReloadedError(f"{self.location}: {tables[0]} was reloaded while it was being read. Run this again.")

    @contextmanager
    def started(self, query: Sql, schema: pa.Schema) -> Iterator[Callable[[], pa.Table]]:
        """On a connection of its own, because a query's last steps use only one core."""
        other = None
        with suppress(UnreachableError):  # The account may have no more connections.
            other = PostgreSQL(self._url, is_second=True) if self._has_room_for_second else None
        if other is None:
            yield partial(self.query, query, schema)
            return
        with closing(other), ThreadPoolExecutor(1) as thread:
            with self._explained():
                (snapshot,) = self._column("SELECT pg_export_snapshot()")
            rows = thread.submit(other._query_in, snapshot, query, schema)

            def result() -> pa.Table:
                # It may have met a lock that this connection, which holds its own already, need not wait for.
                return self.query(query, schema) if isinstance(rows.exception(), UnreachableError) else rows.result()

            try:
                yield result
            finally:
                while not rows.done():
                    with suppress(psycopg.Error):
                        other._connection.cancel_safe()
                    wait([rows], 0.2)

    def _query_in(self, snapshot: str, query: Sql, schema: pa.Schema) -> pa.Table:
        with self.transaction(snapshot=True):
            self.execute("postgresql/share_snapshot", snapshot=snapshot)
            # Or it could wait for ever behind a TRUNCATE that waits for the first connection.
            self._patience = LOCK_WAIT_SECONDS
            return self.query(query, schema)

    @contextmanager
    def few_groups(self) -> Iterator[None]:
        """It hashes them. Most time then goes into each row's expressions, which are compiled from two million rows."""
        with self.transaction():
            self._execute("SET LOCAL enable_sort = off; SET LOCAL jit = DEFAULT")
            self._execute("SET LOCAL jit_inline_above_cost = 100000; SET LOCAL jit_optimize_above_cost = 100000")
            yield
            self._execute("SET LOCAL enable_sort = DEFAULT; SET LOCAL jit = off")

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        key = zlib.crc32(f"omop-gram {name}".encode())
        with self.transaction():
            self._execute(f"SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s'")
            try:
                self._execute(f"SELECT pg_advisory_lock({key})")
            except psycopg.errors.LockNotAvailable:
                raise UnreachableError(f"{self.location} is locked: another omop-gram run is using {name}.") from None
        try:
            yield
        finally:
            with suppress(psycopg.Error):  # A lost connection has released it.
                self._execute(f"SELECT pg_advisory_unlock({key})")

    def may(self, privilege: str, table: TableName) -> bool:
        if self.is_read_only and privilege != "SELECT":
            return False
        return bool(self.count("postgresql/privilege", privilege=privilege, table=table))

    def view_sources(self, view: TableName) -> set[TableName]:
        names = pa.schema([("table_schema", pa.string()), ("table_name", pa.string())])
        found = self.query("postgresql/view_sources", names, view=str(as_sql(view))).to_pylist()
        return {TableName((row["table_schema"],), row["table_name"]) for row in found}

    def view_statement(self, view: TableName, query: Sql) -> Sql:
        body = self.render("postgresql/replace_bound_view", view=view, view_name=str(as_sql(view)), query=query)
        return Sql("DO ") + as_sql(str(body))

    def close(self) -> None:
        self._connection.close()


def _connected(url: sqlalchemy.URL) -> psycopg.Connection:
    defaults = {"connect_timeout": "10", "application_name": "omop-gram", "client_encoding": "utf8"}
    url = url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})
    try:
        _, options = url.get_dialect()().create_connect_args(url)
        conninfo = psycopg.conninfo.make_conninfo(**options)
    except psycopg.ProgrammingError, sqlalchemy.exc.ArgumentError:
        # Their messages name the option, which may be the end of a password.
        raise InputError(
            "The DSN has an option that PostgreSQL does not take. In a password, write & as %26."
        ) from None
    return psycopg.connect(conninfo, autocommit=True, prepare_threshold=None)


def _parsed(chunk: bytes, schema: pa.Schema) -> list[pa.RecordBatch]:
    table = csv.read_csv(
        pa.py_buffer(chunk),
        csv.ReadOptions(column_names=schema.names, block_size=len(chunk) + 1),
        csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types={field.name: pa.string() if pa.types.is_list(field.type) else field.type for field in schema},
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
            true_values=["t"],
            false_values=["f"],
        ),
    )
    columns = [_lists(table[field.name]) if pa.types.is_list(field.type) else table[field.name] for field in schema]
    return pa.table(columns, schema.names).cast(schema).to_batches()


def _lists(literals: pa.ChunkedArray) -> pa.ChunkedArray:
    """`{1,2}` as a list of texts. Only arrays of numbers cross."""
    items = pc.utf8_trim(literals, "{}")
    return pc.if_else(pc.equal(items, ""), pa.scalar([], pa.list_(pa.string())), pc.split_pattern(items, ","))


def _array_literals(lists: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise("{", pc.binary_join(lists.cast(pa.list_(pa.string())), ","), "}", "")
