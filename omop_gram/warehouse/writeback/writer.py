"""Makes changes in a number of statements that does not grow with them: at once, or as a script for someone else."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import pyarrow as pa

from omop_gram.db import Database, Sql, TableName
from omop_gram.errors import InputError
from omop_gram.warehouse import tables
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.results.declaration import ResultTable, tuples
from omop_gram.warehouse.results.tables.runs import TABLE_FORMAT
from omop_gram.warehouse.writeback.changes import Change, Row


def portable(db: Database, table: TableName) -> TableName:
    """Without the connection's own catalog, which for a database file changes with the file's name."""
    *catalog, schema = table.schema
    is_implied = tuple(catalog) == db.default_schema[:-1] and schema.lower() not in map(str.lower, catalog)
    return TableName((schema,), table.name) if is_implied else table


class Writer:
    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse = warehouse

    def execute(self, template: str, /, **parameters: Any) -> None:
        self.warehouse.execute(template, **parameters)

    def insert(self, table: TableName, rows: pa.Table, key: Sequence[str]) -> None:
        self.warehouse.db.insert(table, rows)

    def staged(self, rows: pa.Table | Sql) -> AbstractContextManager[TableName]:
        return self.warehouse.db.staged(rows)

    def append(self, table: ResultTable, rows: pa.Table) -> None:
        self.warehouse.results.write(table, rows)

    def replace(self, table: ResultTable, rows: pa.Table) -> None:
        self.warehouse.results.write(table, rows, replacing={})

    def create(self, table: ResultTable) -> None:
        self.warehouse.results.create(table)

    def add_and_update(self, change: Change) -> None:
        table, key = self._table(change), self._spelled(change, change.key)
        if change.updated:
            changing = change.updated_columns
            rows = self._arrow(change, [before | after for before, after in change.updated], [*change.key, *changing])
            with self.staged(rows) as staged:
                spelled = self._spelled(change, changing)
                self.execute("common/writeback/update_from", table=table, rows=staged, key=key, columns=spelled)
        if change.added:
            self.insert(table, self._arrow(change, change.added, list(change.added[0])), key)

    def remove(self, change: Change) -> None:
        if change.removed:
            with self.staged(self._arrow(change, change.removed, change.key)) as staged:
                key = self._spelled(change, change.key)
                self.execute("common/writeback/delete_matching", table=self._table(change), rows=staged, key=key)

    def _table(self, change: Change) -> TableName:
        return portable(self.warehouse.db, self.warehouse.table(change.table))

    def _spelled(self, change: Change, names: Sequence[str]) -> list[str]:
        return [self.warehouse.columns(change.table)[name] for name in names]

    def _arrow(self, change: Change, rows: list[Row], names: Sequence[str]) -> pa.Table:
        declared = tables.schema(change.table, list(names))
        return pa.Table.from_pylist(rows, declared).rename_columns(self._spelled(change, names))


class Script(Writer):
    """Collects the statements. Run twice, they change nothing more; overtaken by other writes, they stop."""

    def __init__(self, warehouse: Warehouse) -> None:
        if not warehouse.db.takes_scripts:
            raise InputError(f"--sql cannot write a script for {warehouse.db.location}. Use --dry-run, then apply.")
        super().__init__(warehouse)
        self.statements: list[str] = []
        self._created: set[str] = set()

    def text(self) -> str:
        return str(self.warehouse.render("common/writeback/script", statements=self.statements))

    def execute(self, template: str, /, **parameters: Any) -> None:
        self.statements.append(self.warehouse.render(template, **parameters))

    def insert(self, table: TableName, rows: pa.Table, key: Sequence[str]) -> None:
        with self.staged(rows) as staged:
            arriving = {"table": table, "rows": staged, "key": key, "columns": list(rows.schema)}
            self.execute("common/writeback/stop_if_taken", **arriving)
            self.execute("common/writeback/insert_absent", **arriving)

    @contextmanager
    def staged(self, rows: pa.Table | Sql) -> Iterator[TableName]:
        if isinstance(rows, Sql):
            table = TableName((), "omop_gram_found")
            self.execute("common/create_table_as", table=table, query=rows)
        else:
            table = TableName((), "omop_gram_rows")
            self.execute("common/create_table", table=table, columns=list(rows.schema))
            if len(rows):
                self.execute("common/insert_rows", table=table, columns=rows.schema.names, rows=tuples(rows))
        yield table
        self.execute("common/drop_table", table=table)

    def append(self, table: ResultTable, rows: pa.Table) -> None:
        self.create(table)
        self.insert(self._result(table), rows, table.schema.names[:1])

    def replace(self, table: ResultTable, rows: pa.Table) -> None:
        self.create(table)
        self.execute("common/delete_rows", table=self._result(table), where={})
        with self.staged(rows) as staged:
            self.execute("common/insert_from", table=self._result(table), columns=rows.schema.names, rows=staged)

    def create(self, table: ResultTable) -> None:
        if table.name in self._created:
            return
        name, results = self._result(table), self.warehouse.results
        if not self._created:
            self.execute("common/create_schema", schema=TableName(name.schema[:-1], name.schema[-1]))
        self._created.add(table.name)
        if migration := results.migration(table):
            self.statements += migration
            return
        self.execute("common/writeback/create_absent_table", table=name, columns=list(table.schema))
        entry = pa.table([[table.name], [table.format_version]], TABLE_FORMAT.schema)
        self.append(TABLE_FORMAT, entry)

    def stop_if_longer(self, table: ResultTable, n_rows: int) -> None:
        self.create(table)
        self.execute("common/writeback/stop_if_longer", table=self._result(table), n_rows=n_rows)

    def _result(self, table: ResultTable) -> TableName:
        results = self.warehouse.results
        return portable(results.db, results.name(table))
