"""What the rest of the program may ask of any engine. Arrow tables with declared schemas cross this boundary."""

import logging
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import pyarrow as pa

from omop_gram.db.templates import TEMPORARY_PREFIX, Sql, TableName, render
from omop_gram.errors import OmopGramError
lazy from omop_gram.db.file_lock import file_lock

log = logging.getLogger(__name__)

BATCH_ROWS = 500_000
type Rows = pa.Table | Iterable[pa.RecordBatch]
type Tables = Collection[TableName]
CATALOG = pa.schema([(name, pa.string()) for name in ("table_schema", "table_name", "column_name", "data_type")])


class Database(ABC):
    """A statement is the name of a template in sql/, with its parameters, or SQL that `render` returned."""

    engine: str  # Also the name of its folder in sql/.
    location: str  # Safe to print: it holds no password.
    address: str  # Tells this database from any other. It holds no account or password.
    default_schema: tuple[str, ...]
    own_schema: tuple[str, ...] | None = None  # The results schema, if it is in this database.
    is_read_only = False  # Whether the server refuses all writing, as a standby does.
    takes_scripts = False  # Whether rendered statements run as they are, in one transaction, from a file.
    longest_array = 0  # Of numbers, on an engine where a query is quickest over an array for each group.
    _locks = 0  # While it holds one, an adapter may keep its listings of the catalog.

    @abstractmethod
    def _execute(self, sql: str) -> None: ...

    @abstractmethod
    def _batches(self, sql: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]: ...

    @abstractmethod
    def _insert(self, table: TableName, batch: pa.RecordBatch) -> None: ...

    @abstractmethod
    def _explained(self) -> AbstractContextManager[None]:
        """Turns the driver's errors into ours, without the passwords and values that they may quote."""

    @abstractmethod
    def transaction(
        self, *, snapshot: bool = False, reading: Tables = (), writing: Tables = ()
    ) -> AbstractContextManager[None]:
        """All or nothing; an inner one joins the outer one. With `snapshot`, every query sees the same rows.

        Where the engine has table locks, nobody can truncate or swap a table from its first reading to the end.
        A reload is waited for if its table is in `reading` or, with `snapshot`, was given to a template before.
        A reload of another table that the transaction reads ends it with an `UnreachableError`.
        Of the tables in `writing`, those that the account may change are kept from all other writers too.
        """

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Keeps other processes from taking the same lock. It ends with the process, so it never goes stale."""
        with file_lock(self.address, name):
            self.refresh()  # Others may have written since.
            self._locks += 1
            try:
                yield
            finally:
                self._locks -= 1

    def may(self, privilege: str, table: TableName) -> bool:
        """Whether the account may SELECT, INSERT, UPDATE or DELETE in the table, or CREATE it."""
        return True  # Where there is no way to ask, a missing right shows when it is used.

    @abstractmethod
    def close(self) -> None: ...

    def few_groups(self) -> AbstractContextManager[None]:
        """Tells the planner that a GROUP BY of many columns has few groups, because they go together."""
        return nullcontext()

    def refresh(self) -> None:  # noqa: B027
        """Forgets what it has cached of tables that others may have changed."""

    def roomy(self) -> AbstractContextManager[None]:
        """Lets an embedded engine take more memory, for work on the largest tables."""
        return nullcontext()

    def view_sources(self, view: TableName) -> set[TableName]:
        """The tables that a view reads, on an engine where it follows them through a rename."""
        return set()

    def view_statement(self, view: TableName, query: Sql) -> Sql:
        """Makes a view, or replaces it."""
        return self.render("common/writeback/create_view", view=view, query=query)

    def _staging_schema(self) -> tuple[str, ...]:
        """Empty where the engine has temporary tables."""
        return ()

    def _reading(self, query: str) -> AbstractContextManager[None]:
        """Surrounds a statement that wraps `query`."""
        return nullcontext()

    def render(self, statement: str, /, **parameters: Any) -> Sql:
        return statement if isinstance(statement, Sql) else render(statement, self.engine, **parameters)

    def execute(self, statement: str, /, **parameters: Any) -> None:
        with self._running(statement):
            self._execute(str(self.render(statement, **parameters)))

    def batches(self, statement: str, schema: pa.Schema, /, **parameters: Any) -> Generator[pa.RecordBatch]:
        """Streams the columns that `schema` names. Read to the end before the next statement."""
        with self._running(statement):
            yield from self._batches(str(self.render(statement, **parameters)), schema)

    def query(self, statement: str, schema: pa.Schema, /, **parameters: Any) -> pa.Table:
        return pa.Table.from_batches(self.batches(statement, schema, **parameters), schema)

    def started(self, query: Sql, schema: pa.Schema) -> AbstractContextManager[Callable[[], pa.Table]]:
        """Inside a snapshot, a query that the engine may run beside the next ones. Call the result for its rows."""
        return nullcontext(partial(self.query, query, schema))

    def count(self, statement: str, /, **parameters: Any) -> int:
        """The single figure of a statement whose one column is `n`."""
        return self.query(statement, pa.schema([("n", pa.int64())]), **parameters)["n"][0].as_py() or 0

    def insert(self, table: TableName, rows: Rows) -> None:
        for batch in rows.to_batches(BATCH_ROWS) if isinstance(rows, pa.Table) else rows:
            with self._explained():
                self._insert(table, batch)

    def create_schema(self, schema: tuple[str, ...]) -> None:
        # PostgreSQL wants the right to create schemas even for one that exists.
        if not self.count("common/schema_count", schema=schema, within=()):
            self.execute("common/create_schema", schema=TableName(schema[:-1], schema[-1]))

    def create(self, table: TableName, schema: pa.Schema) -> None:
        self.execute("common/create_table", table=table, columns=list(schema))

    def schema_path(self, name: str | None) -> tuple[str, ...]:
        """Reads `schema` or `catalog.schema`, as a user gives it."""
        if not name:
            return self.default_schema
        parts = tuple(name.split(".", 1))
        return self.default_schema[: -len(parts)] + parts

    def tables(self, schema: tuple[str, ...]) -> dict[TableName, dict[str, str]]:
        """The tables and views in a schema, each with its columns' SQL types, all spelled as stored."""
        rows = self.query("common/catalog", CATALOG, schema=schema, within=()).to_pylist()
        exact = [row for row in rows if row["table_schema"] == schema[-1]]
        tables: dict[TableName, dict[str, str]] = {}
        for row in exact or rows:
            table = TableName((*schema[:-1], row["table_schema"]), row["table_name"])
            tables.setdefault(table, {})[row["column_name"]] = row["data_type"].upper()
        return tables

    @contextmanager
    def staged(self, rows: Rows | Sql, schema: pa.Schema | None = None) -> Iterator[TableName]:
        """A temporary table of Arrow rows (a stream needs `schema`) or of a rendered query's rows."""
        table = TableName(self._staging_schema(), TEMPORARY_PREFIX + uuid.uuid4().hex[:12])
        try:
            if isinstance(rows, Sql):
                with self._reading(rows):
                    self.execute("common/create_table_as", table=table, query=rows)
            else:
                self.create(table, rows.schema if isinstance(rows, pa.Table) else schema)
                self.insert(table, rows)
            self.execute("common/analyze", table=table)
            yield table
        finally:
            with suppress(OmopGramError):  # A failed transaction or a lost connection drops it anyway.
                self.execute("common/drop_table", table=table)

    @contextmanager
    def _running(self, statement: str) -> Iterator[None]:
        start = time.perf_counter()
        with self._explained():
            yield
        log.debug("%s took %.2f s", "A query" if isinstance(statement, Sql) else statement, time.perf_counter() - start)
