"""Parquet tables take no DELETE, UPDATE or transaction. So a write makes a new version of its table, as a query that
later statements read in the table's place, and a commit publishes the versions."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame
from sqlglot import exp

from omop_gram.db import dialects
from omop_gram.db.database import BATCH_ROWS, Database, Tables
from omop_gram.db.file_lock import file_lock
from omop_gram.db.spark import publishing, sessions
from omop_gram.db.spark.publishing import Version, spelled
from omop_gram.db.stoppable import Stoppable
from omop_gram.db.templates import TableName, sql_type
from omop_gram.errors import InputError, OmopGramError, UnreachableError

ROWS_HELD_BY_DRIVER = 50_000


class Spark(Database):
    engine = "spark"

    def __init__(self, dsn: str, *, create: bool) -> None:
        self.location = self.address = sessions.location(dsn)
        self._is_remote = dsn.startswith("sc:")
        self._versions: dict[TableName, Version] = {}  # Temporary tables, and what the open transaction has written.
        self._views_to_create: list[str] = []
        self._listed: dict[tuple[str, ...], set[TableName]] = {}  # The catalog is slow, so a run asks it once.
        self._columns: dict[TableName, dict[str, str]] = {}
        self._in_transaction = False
        # After a signal, PySpark waits for the job whose rows it was collecting.
        self._stoppably = Stoppable(lambda: self._session.interruptAll())
        with self._explained():
            self._session = sessions.open_session(dsn, create=create)
            self.default_schema = (self._session.catalog.currentCatalog(), self._session.catalog.currentDatabase())
            self._session.catalog.databaseExists(spelled(*self.default_schema))  # Fails now if the catalog is locked.

    def schema_path(self, name: str | None) -> tuple[str, ...]:
        return tuple(part.lower() for part in super().schema_path(name))

    def create_schema(self, schema: tuple[str, ...]) -> None:
        with self._explained():
            if not self._session.catalog.databaseExists(spelled(*schema)):
                self.execute("common/create_schema", schema=TableName(schema[:-1], schema[-1]))

    def tables(self, schema: tuple[str, ...]) -> dict[TableName, dict[str, str]]:
        with self._explained():
            stored = self._stored(schema)
            for table in stored:
                if table not in self._columns:
                    with suppress(AnalysisException):  # A broken view, or a table that the account may not read.
                        self._session.catalog.refreshTable(spelled(*schema, table.name))
                        self._columns[table] = _types(self._session.table(spelled(*schema, table.name)))
            changed = {table: _types(new.rows) for table, new in self._versions.items() if table.schema == schema}
        return {table: self._columns[table] for table in sorted(stored, key=str) if table in self._columns} | changed

    def _stored(self, schema: tuple[str, ...]) -> set[TableName]:
        if not (self._locks and schema in self._listed):
            names = publishing.names_in(self._session, schema)
            if publishing.JOURNAL in names and (self._locks or self._in_transaction):
                with file_lock(self.location, "publishing", patient=True):
                    publishing.repair(self._session, schema)
                names = publishing.names_in(self._session, schema)
                self._columns.clear()
            self._listed[schema] = {TableName(schema, name) for name in names if not publishing.is_leftover(name)}
        return self._listed[schema]

    def _batches(self, sql: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        rows = self._read(dialects.parsed(sql)).selectExpr(
            [_cast(column.name, _type(column.type)) for column in schema]
        )
        yield from self._stoppably(rows.toArrow).cast(schema).to_batches(BATCH_ROWS)

    def _insert(self, table: TableName, batch: pa.RecordBatch) -> None:
        rows = self._frame(pa.Table.from_batches([batch]))
        with self.transaction():
            self._append(self._resolved(*table.schema, table.name), rows)

    def _frame(self, rows: pa.Table) -> DataFrame:
        columns = ", ".join(f"{spelled(column.name)} {_type(column.type)}" for column in rows.schema)
        frame = self._session.createDataFrame(rows, columns)
        return frame.localCheckpoint() if len(rows) > ROWS_HELD_BY_DRIVER else frame.coalesce(1)

    def _execute(self, sql: str) -> None:
        statement = dialects.parsed(sql)
        with self.transaction():
            match statement, statement.args.get("kind"):
                case exp.Create(), "TABLE":
                    self._create(statement)
                case exp.Create(), "VIEW":
                    self._views_to_create.append(dialects.written(statement, self.engine))
                case exp.Insert(), _:
                    names = [name.name for name in statement.this.expressions]
                    self._append(self._name(statement.this.this), self._read(statement.expression).toDF(*names))
                case exp.Delete(), _:
                    self._delete(statement)
                case exp.Update(), _:
                    self._update(statement)
                case exp.Alter(), _:
                    self._add_column(statement)
                case exp.Drop(), _:
                    self._versions.pop(self._name(next(statement.find_all(exp.Table))), None)
                case exp.Analyze(), _:
                    pass  # Spark plans by the sizes that it sees while it runs.
                case _:
                    self._run(statement)

    def _create(self, statement: exp.Expr) -> None:
        table = self._name(statement.this.find(exp.Table))
        if table.schema and table in self._stored(table.schema):
            raise InputError(f"{self.location}: {table} exists already, and cannot be read.")
        if statement.expression:
            rows = self._read(statement.expression).localCheckpoint()
        else:
            nulls = [exp.cast(exp.null(), column.kind).as_(column.this) for column in statement.this.expressions]
            rows = self._read(exp.select(*nulls).limit(0))
        self._versions[table] = Version(rows, is_new=True)

    def _append(self, table: TableName, rows: DataFrame) -> None:
        version = self._version(table)
        stored = {name.lower(): kind for name, kind in version.rows.dtypes}
        typed = rows.selectExpr([_cast(name, stored[name.lower()]) for name in rows.columns])
        self._versions[table] = replace(version, rows=version.rows.unionByName(typed, allowMissingColumns=True))

    def _delete(self, statement: exp.Expr) -> None:
        table, every_row = self._name(statement.this), exp.select("*").from_(statement.this)
        version, where = self._version(table), statement.args.get("where")
        doomed = where.this if where else exp.true()
        # Most tables can be replaced cheaply. It pays to know that a warehouse's own has lost nothing.
        if isinstance(doomed, exp.In | exp.Boolean) or not self._read(every_row.where(doomed.copy())).isEmpty():
            kept = every_row.where(exp.not_(exp.func("COALESCE", doomed, exp.false())))
            self._versions[table] = replace(version, rows=self._read(kept), only_grew=False)

    def _update(self, statement: exp.Expr) -> None:
        """Takes `UPDATE t AS s SET ... FROM rows AS a WHERE <keys are equal>`, where no key arrives twice."""
        table, target = self._name(statement.this), statement.this.alias_or_name
        version, matches = self._version(table), statement.args["where"].this
        new = {setting.this.name.lower(): setting.expression for setting in statement.expressions}
        columns = []
        for name, _ in version.rows.dtypes:
            old = exp.column(name, target, quoted=True)
            value = exp.case().when(matches, new[name.lower()]).else_(old) if name.lower() in new else old
            columns.append(value.as_(name, quoted=True))
        joined = (
            exp.select(*columns).from_(statement.this).join(statement.args["from_"].this, matches, join_type="left")
        )
        rows = self._read(joined).selectExpr([_cast(*column) for column in version.rows.dtypes])
        self._versions[table] = replace(version, rows=rows, only_grew=False)

    def _add_column(self, statement: exp.Expr) -> None:
        table, (column,) = self._name(statement.this), statement.args["actions"]
        version = self._version(table)
        added = dialects.written(exp.cast(exp.null(), column.kind).as_(column.this), self.engine)
        if not version.is_new:
            self._run(statement)
        self._versions[table] = replace(version, rows=version.rows.selectExpr("*", added))

    def _version(self, table: TableName) -> Version:
        if table in self._versions:
            return self._versions[table]
        self._stored(table.schema)  # First finishes what a run that died has left.
        self._session.catalog.refreshTable(name := spelled(*table.schema, table.name))
        return Version(self._session.table(name))

    def _read(self, query: exp.Expr) -> DataFrame:
        query = query.copy()
        tables = list(query.find_all(exp.Table))
        views = {name: _view(self._versions[name].rows) for name in self._versions.keys() & map(self._name, tables)}
        for table in tables:
            if view := views.get(self._name(table)):
                table.replace(exp.table_(view, alias=table.alias_or_name))
        # Spark would compute a WITH query anew wherever it is used. PostgreSQL and DuckDB compute it once.
        steps = query.ctes if isinstance(query, exp.Query) else []
        for number, step in enumerate(steps):
            if sum(table.name == step.alias and not table.db for table in tables) > 1:
                rows = step.this.copy()
                rows.set(
                    "with_", exp.With(expressions=[earlier.copy() for earlier in steps[:number]]) if number else None
                )
                step.set("this", exp.select("*").from_(_view(self._run(rows).localCheckpoint())))
        return self._run(query)

    def _run(self, statement: exp.Expr) -> DataFrame:
        return self._session.sql(dialects.written(statement, self.engine))

    def _name(self, table: exp.Table) -> TableName:
        return self._resolved(*(part.name for part in table.parts))

    def _resolved(self, *parts: str) -> TableName:
        *schema, name = map(str.lower, parts)
        return TableName(self.default_schema[: -len(schema)] + tuple(schema) if schema else (), name)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (PySparkException, Py4JError, ConnectionError) as error:
            raise self._error(error) from None
        except KeyboardInterrupt:
            with suppress(Exception):  # The signal may have ended Spark too.
                self._session.interruptAll()
            raise

    def _error(self, error: Exception) -> OmopGramError:
        text = str(error).strip()
        condition = error.getCondition() if isinstance(error, PySparkException) else None
        if "Another instance of Derby" in text or "SessionHiveMetaStoreClient" in text:
            return UnreachableError(f"{self.location}: its catalog is down, or locked by another program.")
        if condition == "JAVA_GATEWAY_EXITED":
            return InputError("Spark did not start. It needs Java 17 or later, on the PATH or in JAVA_HOME.")
        if "UNAUTHENTICATED" in text or "PERMISSION_DENIED" in text:
            return InputError(f"{self.location} refuses this account.")
        if isinstance(error, ConnectionError) or condition == "RETRIES_EXCEEDED" or "UNAVAILABLE" in text:
            return UnreachableError(f"{self.location} does not answer.")
        # What Spark says before it has read a row cannot quote one.
        if isinstance(error, AnalysisException):
            return OmopGramError(f"{self.location}: {text.splitlines()[0]}")
        kinds = re.findall(r"^(?:Caused by)?: ([\w.$]+(?:Exception|Error))\b", text, re.MULTILINE)
        return OmopGramError(f"{self.location}: a job failed with {condition or [type(error).__name__, *kinds][-1]}")

    @contextmanager
    def transaction(self, *, snapshot: bool = False, reading: Tables = (), writing: Tables = ()) -> Iterator[None]:
        if self._in_transaction:
            yield
            return
        self._in_transaction = True
        try:
            yield
            with self._explained():
                self._commit()
        finally:
            self._in_transaction = False
            self._views_to_create = []
            self._versions = {table: version for table, version in self._versions.items() if not table.schema}

    def _commit(self) -> None:
        written = {table: version for table, version in self._versions.items() if table.schema}
        listed, self._listed = self._listed, {}  # If this fails, the next listing finds what is left to repair.
        if written:
            with file_lock(self.location, "publishing", patient=True):
                publishing.publish(self._session, written)
        for table, version in written.items():
            listed.get(table.schema, set()).add(table)
            self._columns[table] = _types(version.rows)
        self._listed = listed
        for statement in self._views_to_create:
            self._session.sql(statement)
            self.refresh()

    def refresh(self) -> None:
        self._listed.clear()
        self._columns.clear()

    def close(self) -> None:
        """A local Spark takes long to start, so it stays until the program ends."""
        self._versions.clear()
        self._stoppably.close()
        if self._is_remote:
            self._session.stop()


def _view(rows: DataFrame) -> str:
    rows.createTempView(name := f"view_{uuid.uuid4().hex}")
    return name


def _type(declared: pa.DataType) -> str:
    return dialects.translated(f"CAST(NULL AS {sql_type(declared)})", "spark").removeprefix("CAST(NULL AS ")[:-1]


def _cast(name: str, kind: str) -> str:
    return f"CAST({spelled(name)} AS {kind}) AS {spelled(name)}"


def _types(rows: DataFrame) -> dict[str, str]:
    """Spark's plain TIMESTAMP moves with the session's zone, so it is read through a cast."""
    return {name: "INSTANT" if kind == "timestamp" else kind.upper() for name, kind in rows.dtypes}
