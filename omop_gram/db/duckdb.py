"""The embedded engine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import parse_qsl

import duckdb
import pyarrow as pa

from omop_gram.db.database import BATCH_ROWS, Database, Tables
from omop_gram.db.stoppable import Stoppable
from omop_gram.db.templates import TableName
from omop_gram.errors import InputError, OmopGramError, UnreachableError

# Left alone, DuckDB takes 80% of the machine before it spills to disk, and leaves none for the model.
USUAL_BYTES, ROOMY_BYTES, BYTES_A_THREAD = 10**9, 5 * 10**9, 5 * 10**8


class DuckDB(Database):
    engine = "duckdb"
    takes_scripts = True

    def __init__(self, path: str, *, read_only: bool, create: bool) -> None:
        path, _, query = path.partition("?")
        self.location = path = os.path.expanduser(path or ":memory:")  # noqa: PTH111
        self.address = path if path == ":memory:" else str(Path(path).resolve())
        exists = Path(path).is_file()
        if path != ":memory:" and not exists:
            if not create:
                raise InputError(f"There is no DuckDB file {path}. Check --dsn, or make one with `omop-gram load`.")
            if not Path(path).parent.is_dir():
                raise InputError(f"There is no folder {Path(path).parent} for the DuckDB file.")
        self._read_only = exists and (read_only or not os.access(path, os.W_OK))
        self._in_transaction = False
        # DuckDB looks for signals only between tasks, and one task may be a whole scan.
        self._stoppably = Stoppable(lambda: self._connection.interrupt())
        with self._explained():
            self._connection = duckdb.connect(":memory:" if read_only and not exists else path, self._read_only)
            self._execute("SET autoinstall_known_extensions = false; SET enable_progress_bar = false")
            self._limit(dict(parse_qsl(query, keep_blank_values=True)))
            self.default_schema = self._connection.execute("SELECT current_database(), current_schema()").fetchall()[0]

    def _limit(self, given: dict[str, str]) -> None:
        if unknown := given.keys() - {"memory_limit", "threads", "temp_directory"}:
            raise InputError(f"A DuckDB DSN takes memory_limit, threads and temp_directory, not {min(unknown)}.")
        try:
            for name, value in given.items():
                self._connection.execute(f"SET {name} = ?", [value])
        except duckdb.Error as error:
            raise InputError(f"The DSN's {name} is not valid: {str(error).splitlines()[0]}") from None
        ((allowed, threads),) = self._connection.execute(
            "SELECT parse_formatted_bytes(current_setting('memory_limit')), current_setting('threads')"
        ).fetchall()
        self._usual, self._roomy = (
            allowed if "memory_limit" in given else min(allowed, max(wanted, BYTES_A_THREAD * threads))
            for wanted in (USUAL_BYTES, ROOMY_BYTES)
        )
        self._execute(f"SET memory_limit = '{self._usual}B'")

    @contextmanager
    def roomy(self) -> Iterator[None]:
        self._execute(f"SET memory_limit = '{self._roomy}B'")
        try:
            yield
        finally:
            with suppress(duckdb.Error):  # What is in use may not fit any more.
                self._execute(f"SET memory_limit = '{self._usual}B'")

    def schema_path(self, name: str | None) -> tuple[str, ...]:
        """As stored, if it exists: DuckDB takes a name in any letter case for the same schema."""
        path = super().schema_path(name)
        stored = self._connection.execute(
            "SELECT catalog_name, schema_name FROM information_schema.schemata"
        ).fetchall()
        by_folded = {".".join(each).encode().lower(): each for each in stored}  # It folds ASCII letters only.
        return by_folded.get(".".join(path).encode().lower(), path)

    def _execute(self, sql: str) -> None:
        self._stoppably(lambda: self._connection.execute(sql).fetchall())

    def _batches(self, sql: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        with self._stoppably(lambda: self._connection.sql(sql).to_arrow_reader(BATCH_ROWS)) as reader:
            while (batch := self._stoppably(lambda: next(reader, None))) is not None:
                yield batch.select(schema.names).cast(schema)

    def _insert(self, table: TableName, batch: pa.RecordBatch) -> None:
        self._connection.register("arriving", pa.Table.from_batches([batch]))
        self.execute("common/insert_from", table=table, columns=batch.schema.names, rows=TableName((), "arriving"))
        self._connection.unregister("arriving")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            cause = str(error).splitlines()[0]
            if "lock" in cause.lower() and isinstance(error, duckdb.IOException):
                raise UnreachableError(f"{self.location} is locked by another program.") from None
            if "not a valid DuckDB" in cause or "read-only mode" in cause:
                raise InputError(f"{self.location}: {cause}") from None
            if isinstance(error, duckdb.OutOfMemoryException):
                cause = "it ran out of memory. Allow more by ending the DSN with, say, ?memory_limit=8GB"
            if isinstance(error, duckdb.DataError | duckdb.IntegrityError):
                cause = f"a value does not fit its column's type or constraints ({cause.partition(':')[0]})"
            raise OmopGramError(f"{self.location}: {cause}") from None

    @contextmanager
    def transaction(self, *, snapshot: bool = False, reading: Tables = (), writing: Tables = ()) -> Iterator[None]:
        if self._in_transaction:
            yield
            return
        self._connection.begin()
        self._in_transaction = True
        try:
            yield
        except BaseException:
            self._connection.abort()
            self._connection.rollback()
            raise
        else:
            with self._explained():
                self._connection.commit()
        finally:
            self._in_transaction = False

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        yield  # DuckDB's own file lock already keeps other writers out.

    def may(self, privilege: str, table: TableName) -> bool:
        file = Path(self.location)
        return privilege == "SELECT" or os.access(file if file.exists() else file.parent, os.W_OK)

    def close(self) -> None:
        self._stoppably.close()
        self._connection.close()
