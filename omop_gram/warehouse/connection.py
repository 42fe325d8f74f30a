"""An open warehouse: which layout it has, and how templates reach its tables."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from types import TracebackType
from typing import Any, Self

import pyarrow as pa

from omop_gram.db import Database, Sql, TableName, open_database
from omop_gram.errors import InputError, OmopGramError, UnreachableError
from omop_gram.settings import Access, Settings
from omop_gram.warehouse import tables
from omop_gram.warehouse.results.binding import CdmLocation
from omop_gram.warehouse.results.store import Results
lazy from omop_gram.warehouse.layouts import Layout, layout_of  # They work through a Warehouse.

# How engines' type names start, for each declared type. Anything else is cast.
_STORED_AS = {
    pa.int64(): ("BIGINT", "INT", "SMALLINT"),
    pa.float64(): ("DOUBLE", "NUMERIC"),  # PostgreSQL casts NUMERIC slowly, so templates cast where they calculate.
    pa.string(): ("VARCHAR", "CHARACTER VARYING", "TEXT", "STRING"),
    pa.date32(): ("DATE",),
    pa.timestamp("us"): ("TIMESTAMP",),
}


class Warehouse:
    """Templates read `{{ cdm.person }} AS p`, which has every declared column, and write to `{{ stored.person }}`."""

    def __init__(self, settings: Settings, access: Access = "create", options: Mapping[str, Any] = {}) -> None:
        """`options` are the command's own, for the record of its run."""
        self.settings = settings
        self._options = options
        self._results_dsn = None if settings.results_dsn == settings.dsn else settings.results_dsn
        self._only_reads = access == "read"
        read_only = self._only_reads or (access == "results" and bool(self._results_dsn))
        self.db = open_database(settings.dsn, read_only=read_only, create=access == "create")
        self.cdm_schema = self.db.schema_path(settings.cdm_schema)
        self.vocabulary_schema = self.db.schema_path(settings.vocabulary_schema or settings.cdm_schema)
        self._open: list[Database] = [self.db]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()
        # A signal can strike in mid-statement, come out as any error, and leave the connection unfit to mark the run.
        if "results" in self.__dict__ and self.results.unended_runs and not isinstance(error, UnreachableError):
            with suppress(OmopGramError), closing(Warehouse(self.settings, "results")) as again:
                again.results.mark_unfinished()

    def close(self) -> None:
        while self._open:
            self._open.pop().close()

    @cached_property
    def results(self) -> Results:
        if self._results_dsn:
            self._open.append(open_database(self._results_dsn, read_only=self._only_reads))
        recorded = {"engine": self.db.engine, **self.settings.printable, **self._options}
        cdm = CdmLocation(self.db, self.cdm_schema)
        return Results(self._open[-1], self.settings.results_schema, cdm, recorded, self._look_again)

    @cached_property
    def _catalog(self) -> dict[str, tuple[TableName, dict[str, str]]]:
        found = {table.name.lower(): (table, types) for table, types in self.db.tables(self.cdm_schema).items()}
        if self.vocabulary_schema != self.cdm_schema:
            for table, types in self.db.tables(self.vocabulary_schema).items():
                if table.name.lower() in tables.VOCABULARY or table.name.lower() not in found:
                    found[table.name.lower()] = table, types
        return found

    def refresh(self) -> None:
        """Forgets which tables and columns there are, after a change to them."""
        self.__dict__.pop("_catalog", None)

    def _look_again(self) -> None:
        """A notebook keeps its warehouse open while the ETL runs."""
        self.db.refresh()
        self.refresh()

    @property
    def layout(self) -> Layout:
        return layout_of(self)

    def source_name(self) -> str:
        return self.query("omop/source_name", pa.schema([("source_name", pa.string())]))["source_name"][0].as_py()

    def table(self, name: str) -> TableName:
        """Where a table is, or would be made."""
        if name.lower() in self._catalog:
            return self._catalog[name.lower()][0]
        return TableName(self.vocabulary_schema if name in tables.VOCABULARY else self.cdm_schema, name)

    def columns(self, table: str) -> dict[str, str]:
        """A table's column names in lower case, each with its stored spelling; none if it is absent."""
        return {column.lower(): column for column in self.types(table)}

    def types(self, table: str) -> dict[str, str]:
        """The SQL type of each column, under its stored spelling."""
        return self._catalog[table.lower()][1] if self.has(table) else {}

    def has(self, table: str, column: str | None = None) -> bool:
        return column in self.columns(table) if column else table.lower() in self._catalog

    def lacks(self, table: str, *columns: str) -> list[str]:
        if not self.has(table):
            return [f"the table {table}"]
        return [f"the column {table}.{column}" for column in columns if not self.has(table, column)]

    def require(self, table: str, *columns: str) -> None:
        if self.vocabulary_schema != self.cdm_schema and not self.db.tables(self.vocabulary_schema):
            raise InputError(
                f"{self.db.location} has no table that this account may read in the schema "
                f"{self.vocabulary_schema[-1]}. Check --vocabulary-schema."
            )
        if missing := self.lacks(table, *columns):
            raise InputError(
                f"{self.db.location} lacks {' and '.join(missing)} in the schema {self.table(table).schema[-1]}, "
                "or this account may not read it. Check --dsn and --cdm-schema, or run `omop-gram check`."
            )

    def declared(self, table: str, columns: list[str] | None = None) -> Sql:
        spelled, types = self.columns(table), self.types(table)
        read = [
            (column, stored, stored and not types[stored].startswith(_STORED_AS[column.type]))
            for column in tables.schema(table, columns)
            for stored in [spelled.get(column.name)]
        ]
        return self.db.render("common/declared_table", table=self.has(table) and self.table(table), columns=read)

    def render(self, template: str, /, **parameters: Any) -> Sql:
        return self.db.render(template, **self._context(parameters))

    def query(self, template: str, schema: pa.Schema, /, **parameters: Any) -> pa.Table:
        return self.db.query(template, schema, **self._context(parameters))

    def count(self, template: str, /, **parameters: Any) -> int:
        return self.db.count(template, **self._context(parameters))

    def execute(self, template: str, /, **parameters: Any) -> None:
        self.db.execute(template, **self._context(parameters))

    @contextmanager
    def beside_results(self, query: Sql, schema: pa.Schema) -> Iterator[TableName]:
        """The rows of a query on the warehouse, as a temporary table in the results' database."""
        rows = query if self.results.db is self.db else self.db.batches(query, schema)
        with self.results.db.staged(rows, schema) as table:
            yield table

    def _context(self, parameters: dict[str, Any]) -> dict[str, Any]:
        shared = {
            "cdm": _ByName(self.declared),
            "stored": _ByName(self.table),
            "has": self.has,
        }
        return shared | {"layout": self.layout.name} | parameters


class _ByName:
    def __init__(self, look_up: Callable[[str], object]) -> None:
        self._look_up = look_up

    def __getitem__(self, name: str) -> object:
        return self._look_up(name)


def connect(
    dsn: str | None = None,
    *,
    cdm_schema: str | None = None,
    vocabulary_schema: str | None = None,
    results_schema: str | None = None,
    results_dsn: str | None = None,
    **other_settings: str,
) -> Warehouse:
    """Opens a warehouse. What is not given comes from the environment, `omop-gram.toml` or the defaults.

    Args:
        dsn: The database's URL, such as `postgresql://user@host/database` or `duckdb:///warehouse.duckdb`.
        cdm_schema, vocabulary_schema: Where the patients' tables and the vocabulary are.
        results_schema, results_dsn: Where our own tables go.
        other_settings: Any other setting, by its name in `omop-gram.toml`.

    Example:
        with connect("duckdb:///warehouse.duckdb") as warehouse:
            extract(warehouse)
    """
    schemas = {"cdm_schema": cdm_schema, "vocabulary_schema": vocabulary_schema, "results_schema": results_schema}
    return Warehouse(Settings.resolve(dsn=dsn, results_dsn=results_dsn, **schemas, **other_settings))
