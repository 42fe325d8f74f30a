"""Our own tables. A run publishes its output in one transaction, so a reader never sees half of it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import pyarrow as pa

from omop_gram.db import Database, Sql, TableName
from omop_gram.errors import InputError, OmopGramError
from omop_gram.warehouse.results.binding import Cdm, CdmLocation, refuse_another
from omop_gram.warehouse.results.declaration import ResultTable, as_frame
from omop_gram.warehouse.results.run_record import RunRecord
from omop_gram.warehouse.results.tables.runs import CDM_BINDING, RUN, TABLE_FORMAT

type Output = pd.DataFrame | pa.Table | TableName


_BOOKKEEPING = {table.name for table in (TABLE_FORMAT, RUN, CDM_BINDING)}  # These say nothing of a CDM's content.


@dataclass
class Run:
    """Collects output, which is published when the `with` block ends well. A `run_id` column is filled in."""

    id: int
    outputs: list[tuple[ResultTable, Output, Mapping[str, Any] | None]] = field(default_factory=list)

    def replace(self, table: ResultTable, rows: Output, **where: Any) -> None:
        """Takes the place of the table's rows, or of those whose columns hold the given values."""
        self.outputs.append((table, self._stamped(table, rows), where))

    def append(self, table: ResultTable, rows: Output) -> None:
        self.outputs.append((table, self._stamped(table, rows), None))

    def _stamped(self, table: ResultTable, rows: Output) -> Output:
        if isinstance(rows, pd.DataFrame) and "run_id" in table.schema.names and "run_id" not in rows:
            return rows.assign(run_id=self.id)
        return rows


class Results:
    def __init__(
        self, db: Database, schema: str, cdm: CdmLocation, settings: Mapping[str, Any], before_run: Callable[[], None]
    ) -> None:
        self.db = db
        self.cdm = cdm.seen_from(db)
        self._cdm_location = cdm
        self.schema = db.own_schema = db.schema_path(schema)
        self._settings = settings
        self._before_run = before_run
        self._record: RunRecord | None = None
        self._along: Run | None = None
        self._last_id = 0
        self.unended_runs: set[int] = set()  # Ours that the table may still show as running.
        self._is_bound = False
        self._once: dict[str, Any] = {}
        self._formats: dict[str, int] = {}  # What has been looked up since the last run began.

    def name(self, table: ResultTable | str) -> TableName:
        return TableName(self.schema, table if isinstance(table, str) else table.name)

    def exists(self, table: ResultTable) -> bool:
        return self._stored_format(table) is not None

    def bound_cdm(self) -> Cdm | None:
        """The CDM that the stored results belong to; none while there are no results."""
        rows = self.arrow(CDM_BINDING).to_pylist()
        self._is_bound = rows == [self.cdm._asdict()]
        if rows:
            return Cdm(**rows[0])
        if set(self.arrow(TABLE_FORMAT)["table_name"].to_pylist()) <= _BOOKKEEPING:
            return None
        return self._cdm_location.of_first_release(self.read(RUN)).seen_from(self.db)

    def bind(self) -> None:
        self.write(CDM_BINDING, pa.Table.from_pylist([self.cdm._asdict()]), replacing={})

    def _stored_format(self, table: ResultTable) -> int | None:
        """Refuses a table of that name that is not ours, that a newer release wrote, or that is of another CDM."""
        if table.name not in _BOOKKEEPING and not (self._record and self._is_bound):
            refuse_another(self.bound_cdm() or self.cdm, self.cdm, self.schema[-1])
        if self._record and table.name in self._formats:
            return self._formats[table.name]
        present = {stored.name for stored in self.db.tables(self.schema) if stored.schema == self.schema}
        if table.name not in present:
            return None
        formats = (
            self._select(self.name(TABLE_FORMAT), TABLE_FORMAT, table_name=table.name)
            if TABLE_FORMAT.name in present
            else []
        )
        if not len(formats):
            raise InputError(f"{self.name(table)} was not made by omop-gram. Choose another --results-schema.")
        version = pa.table(formats)["format_version"][0].as_py()
        if version > table.format_version:
            raise InputError(f"{self.name(table)} was written by a newer omop-gram. Upgrade to use it.")
        if version == table.format_version:
            self._formats[table.name] = version
        return version

    def arrow(self, table: ResultTable, /, **where: Any) -> pa.Table:
        """The rows whose columns hold the given values, in no set order; none if the table was never written."""
        rows = self._readable(table)
        return self._select(rows, table, **where) if rows else table.schema.empty_table()

    def read(self, table: ResultTable, /, **where: Any) -> pd.DataFrame:
        return as_frame(self.arrow(table, **where))

    def query(self, template: str, schema: pa.Schema, /, **parameters: Any) -> pa.Table:
        """Among the parameters, a results table stands for its rows in today's format. Give it an alias."""
        ours = {k: self._readable(it) or self.name(it) for k, it in parameters.items() if isinstance(it, ResultTable)}
        return self.db.query(template, schema, **parameters | ours)

    def migration(self, table: ResultTable) -> list[Sql]:
        """The statements that bring a stored table to today's format. They can be repeated if they were cut short."""
        version, name = self._stored_format(table), self.name(table)
        if version in (None, table.format_version):
            return []
        stored, statements = self.db.tables(self.schema)[name], []
        for column, value in table.added_since(version).items():
            added = {"table": name, "column": table.schema.field(column), "value": value}
            if column not in stored:
                statements.append(self.db.render("common/add_column", **added))
            if value is not None:
                statements.append(self.db.render("common/migration/fill_column", **added))
        return [
            *statements,
            self.db.render("common/migration/set_format", formats=self.name(TABLE_FORMAT), table=table),
        ]

    def create(self, table: ResultTable) -> None:
        """Makes the table, or brings it to today's format."""
        version = self._stored_format(table)
        if table.name not in _BOOKKEEPING and not self._is_bound:
            self.bind()
        if version == table.format_version:
            return
        with self.db.transaction():
            if version:
                for statement in self.migration(table):
                    self.db.execute(statement)
                return
            if table is TABLE_FORMAT:
                self.db.create_schema(self.schema)
            else:
                self.create(TABLE_FORMAT)
            self.db.create(self.name(table), table.schema)
            entry = pd.DataFrame({"table_name": [table.name], "format_version": table.format_version})
            self._store(TABLE_FORMAT, entry, {"table_name": table.name})

    def write(self, table: ResultTable, rows: Output, *, replacing: Mapping[str, Any] | None = None) -> None:
        """Writes now, not at the end of a run. `replacing={}` empties the table first."""
        with self.db.transaction():
            self.create(table)
            self._store(table, rows, replacing)

    @contextmanager
    def run(self, command: str) -> Iterator[Run]:
        """Records a run, one at a time. A stage called by another shares its id but publishes when it ends."""
        if self._record is not None and self._along is None:
            with self._record.timing(command):
                yield (run := Run(self._record.id))
                self._publish(run, self._record)
        elif self._record is not None:
            with self._recorded(command) as run:
                yield run
        else:
            with self._lock():
                self._before_run()
                self._formats.clear()
                self._is_bound = False
                self._once.clear()
                self._prepare()
                with self._recorded(command) as run:
                    yield run

    @contextmanager
    def apart(self) -> Iterator[Run]:
        """Inside a run, makes the next stage a run of its own. What the block is given is published with that one."""
        assert self._record is not None
        self._along = Run(self._last_id + 1)
        try:
            yield self._along
        finally:
            self._along = None

    def once[T](self, name: str, work: Callable[[], T]) -> T:
        """Inside a run, spares later stages the checks that an earlier one has made."""
        if name not in self._once:
            self._once[name] = work()
        return self._once[name]

    def mark_unfinished(self) -> None:
        with self._lock():
            self._prepare()

    def _lock(self) -> AbstractContextManager[None]:
        return self.db.lock(f"the results schema {self.schema[-1]}")

    def _prepare(self) -> None:
        try:
            self.create(RUN)
        except InputError as error:
            raise InputError(f"{error} (Results can go elsewhere: see --results-schema and --results-dsn.)") from None
        runs = self.read(RUN)
        killed = runs[runs.status == "running"].assign(status="failed", error="Ended without finishing")
        if len(killed):
            self.write(RUN, killed, replacing={"status": "running"})
        self._last_id = int(max(runs.run_id, default=0))

    @contextmanager
    def _recorded(self, command: str) -> Iterator[Run]:
        self._last_id += 1
        record = RunRecord(self._last_id, command, self._settings)
        self.unended_runs.add(record.id)
        self.write(RUN, record.row("running"))
        run = Run(record.id, self._along.outputs if self._along else [])
        outer, self._record, self._along = self._record, record, None
        try:
            with record.timing(command):
                yield run
            with self.db.transaction():
                self._publish(run, record)
                self.write(RUN, record.row("done"), replacing={"run_id": record.id})
            self.unended_runs.discard(record.id)
        except BaseException as error:
            self._formats.clear()  # Tables that the run made may have been rolled back.
            # Only our own messages are known to hold no password and no patient's data.
            cause = str(error) if isinstance(error, OmopGramError) else type(error).__name__
            with suppress(OmopGramError):  # If the database is gone, the next run marks this one.
                self.write(RUN, record.row("failed", cause), replacing={"run_id": record.id})
                self.unended_runs.discard(record.id)
            raise
        finally:
            self._record = outer

    def _publish(self, run: Run, record: RunRecord) -> None:
        with self.db.transaction():
            for table, rows, replacing in run.outputs:
                self.write(table, rows, replacing=replacing)
                record.row_counts[table.name] += self._length(rows)

    def _length(self, rows: Output) -> int:
        return self.db.count("common/row_count", table=rows) if isinstance(rows, TableName) else len(rows)

    def _store(self, table: ResultTable, rows: Output, replacing: Mapping[str, Any] | None) -> None:
        if replacing is not None:
            self.db.execute("common/delete_rows", table=self.name(table), where=replacing)
        if isinstance(rows, TableName):
            self.db.execute("common/insert_from", table=self.name(table), columns=table.schema.names, rows=rows)
        else:
            self.db.insert(self.name(table), table.arrow(rows))

    def _readable(self, table: ResultTable) -> TableName | Sql | None:
        """Reading changes nothing: a table of an older format is seen through a query that adds what it lacks."""
        version = self._stored_format(table)
        if version is None:
            return None
        added = table.added_since(version)
        if not added:
            return self.name(table)
        return self.db.render("common/migration/as_current", table=self.name(table), columns=table.schema, added=added)

    def _select(self, rows: TableName | Sql, table: ResultTable, /, **where: Any) -> pa.Table:
        return self.db.query("common/select_rows", table.schema, table=rows, columns=table.schema.names, where=where)
