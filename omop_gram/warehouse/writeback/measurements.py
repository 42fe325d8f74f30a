"""What the mappings mean for the lab results themselves: the table `lab_mapping`, and the view that applies it."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from omop_gram.db import Sql
from omop_gram.db.templates import as_sql
from omop_gram.errors import InputError
from omop_gram.labs.review.decisions import Key, Standing
from omop_gram.warehouse import tables
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.results.declaration import tuples
from omop_gram.warehouse.results.tables.mapping import LAB_MAPPING, VIEW_RECORD
from omop_gram.warehouse.writeback.writer import Writer, portable

VIEW = "mapped_measurement"
_READ_AS_TEXT = ("measurement_source_value", "unit_source_value", "concept_code", "concept_cd", "units_cd")


class View(NamedTuple):
    query: Sql
    fingerprint: str  # Of the query, and of the types of the columns that it passes on.


def changed_mappings(warehouse: Warehouse, standing: Standing, local_ids: Mapping[Key, int]) -> pa.Table | None:
    """The rows that `lab_mapping` should have, unless it has them.

    A null unit stands for every unit. A row with no target keeps that unit out of such a mapping.
    """
    rows: list[tuple] = []
    for key in dict.fromkeys([*standing.current, *standing.rejected]):
        if decision := standing.mapping(key):
            concept_id, loinc = decision.target
            rows.append((*key, loinc or None, concept_id or None, local_ids.get(decision.key)))
        elif standing.mapping(key.every_unit()):
            rows.append((*key, None, None, None))
    if Counter(rows) == Counter(tuples(warehouse.results.arrow(LAB_MAPPING))):
        return None
    return pa.table(list(zip(*rows, strict=True)), LAB_MAPPING.schema) if rows else LAB_MAPPING.schema.empty_table()


def view_obstacle(warehouse: Warehouse) -> str | None:
    if warehouse.results.db is not warehouse.db:
        return "--results-dsn puts our tables in another database"
    lacking = [warehouse.lacks(warehouse.layout.facts, column) for column in warehouse.layout.code_columns]
    return f"the warehouse lacks {lacking[0][0]}" if all(lacking) else None


def changed_view(warehouse: Warehouse) -> View | None:
    """The view that there should be, unless it is there, made from the same query, and reads today's tables."""
    if view_obstacle(warehouse):
        return None
    db, results, facts = warehouse.db, warehouse.results, warehouse.layout.facts
    is_present = results.name(VIEW) in db.tables(results.schema)
    if is_present and not results.exists(LAB_MAPPING):
        raise InputError(f"{results.name(VIEW)} was not made by omop-gram. Choose another --results-schema.")
    query = warehouse.render(
        f"{warehouse.layout}/writeback/{VIEW}",
        mapping=portable(db, results.name(LAB_MAPPING)),
        columns=list(warehouse.columns(facts)),
        **stored_tables(warehouse),
    )
    types = db.tables(warehouse.table(facts).schema)[warehouse.table(facts)]
    view = View(query, hashlib.sha256(repr((str(query), types)).encode()).hexdigest())
    is_current = (
        is_present
        and tuples(results.arrow(VIEW_RECORD)) == [(view.fingerprint,)]
        and all(as_sql(table) in query for table in db.view_sources(results.name(VIEW)))
    )
    return None if is_current else view


def create_view(writer: Writer, view: View) -> None:
    db = writer.warehouse.db
    writer.create(LAB_MAPPING)
    writer.execute(db.view_statement(portable(db, writer.warehouse.results.name(VIEW)), view.query))
    writer.replace(VIEW_RECORD, pa.table([[view.fingerprint]], VIEW_RECORD.schema))


def stored_tables(warehouse: Warehouse) -> dict[str, Sql]:
    """The results and what their keys are looked up in, for a statement that outlives this connection."""
    read = partial(_all_columns, warehouse)
    return {"facts": read(warehouse.layout.facts), "lookup": warehouse.layout.key_lookup(read)}


def _all_columns(warehouse: Warehouse, table: str) -> Sql:
    """As `cdm` in a template, but with the table's other columns too, in their stored types."""
    spelled = warehouse.columns(table)
    names = list(dict.fromkeys([*spelled, *tables.columns(table)]))
    read = [(column, spelled.get(column.name), column.name in _READ_AS_TEXT) for column in tables.schema(table, names)]
    stored = warehouse.has(table) and portable(warehouse.db, warehouse.table(table))
    return warehouse.db.render("common/declared_table", table=stored, columns=read)
