"""What the mappings mean for the lab results themselves: a view that applies them, and the backfill."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from omop_gram.db import Sql
from omop_gram.errors import InputError
from omop_gram.labs.decisions import Key
from omop_gram.warehouse import tables
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.ledger import LOCAL_CONCEPT, MAPPING_DECISION, Ledger, tuples
from omop_gram.warehouse.results import ResultTable
from omop_gram.warehouse.schemas import columns
from omop_gram.warehouse.writeback.writer import Writer, portable

VIEW = "mapped_measurement"
# A null unit stands for every unit. A row with no target keeps that unit out of such a mapping.
LAB_MAPPING = ResultTable("lab_mapping", columns(text="source code unit loinc", integer="concept_id source_concept_id"))
# The concept ids are those that a row had before we filled it.
BACKFILLED = ResultTable(
    "mapping_backfilled_row", columns(integer="step measurement_id concept_id source_concept_id", text="code unit")
)

_FACTS = {"omop": "measurement", "i2b2": "observation_fact"}
_ADDED_TO_FACTS = {"omop": [], "i2b2": ["loinc", "measurement_concept_id"]}
_BACKFILLED_KEY = ["measurement_id", "code", "unit"]  # A later load may give the id to another result.
_FILLED = ["measurement_concept_id", "measurement_source_concept_id"]
_USE = columns(text="source code unit", integer="source_concept_id n_rows n_unmapped")


@dataclass(frozen=True)
class Usage:
    """How the warehouse's results use lab codes."""

    n_rows: Counter[Key]
    n_unmapped: Counter[Key]
    source_concept_ids: set[int]

    @classmethod
    def read(cls, warehouse: Warehouse) -> Usage:
        usage = cls(Counter(), Counter(), set())
        found = warehouse.query(f"{warehouse.layout}/writeback/code_use", _USE)
        for *key, source_concept_id, n_rows, n_unmapped in tuples(found):
            usage.n_rows[Key(*key)] += n_rows
            usage.n_unmapped[Key(*key)] += n_unmapped
            usage.source_concept_ids.add(source_concept_id)
        return usage

    def fillable(self, ledger: Ledger) -> int:
        return sum(n_rows for key, n_rows in self.n_unmapped.items() if ledger.standing.mapping(key))


def changed_mappings(warehouse: Warehouse, ledger: Ledger) -> pa.Table | None:
    """The rows that `lab_mapping` should have, unless it has them."""
    standing, ids = ledger.standing, dict(ledger.local_ids)
    rows: list[tuple] = []
    for key in dict.fromkeys([*standing.current, *standing.rejected]):
        if decision := standing.mapping(key):
            concept_id, loinc = decision.target
            rows.append((*key, loinc or None, concept_id or None, ids.get(decision.key)))
        elif standing.mapping(key.every_unit()):
            rows.append((*key, None, None, None))
    if Counter(rows) == Counter(tuples(warehouse.results.arrow(LAB_MAPPING))):
        return None
    return pa.table(list(zip(*rows, strict=True)), LAB_MAPPING.schema) if rows else LAB_MAPPING.schema.empty_table()


def view_obstacle(warehouse: Warehouse) -> str | None:
    if warehouse.results.db is not warehouse.db:
        return "--results-dsn puts our tables in another database"
    code = "measurement_source_value" if warehouse.layout == "omop" else "concept_cd"
    lacking = warehouse.lacks(_FACTS[warehouse.layout], code)
    return f"the warehouse lacks {lacking[0]}" if lacking else None


def view_is_stale(warehouse: Warehouse) -> bool:
    if view_obstacle(warehouse):
        return False
    results = warehouse.results
    present = results.db.tables(results.schema).get(results.name(VIEW))
    if present and not results.exists(LAB_MAPPING):
        raise InputError(f"{results.name(VIEW)} was not made by omop-gram. Choose another --results-schema.")
    return set(present or ()) != {*_fact_columns(warehouse), *_ADDED_TO_FACTS[warehouse.layout]}


def create_view(writer: Writer) -> None:
    warehouse = writer.warehouse
    writer.create(LAB_MAPPING)
    query = warehouse.render(f"{warehouse.layout}/writeback/{VIEW}", **_tables(warehouse))
    writer.execute(
        "common/writeback/create_view", view=portable(warehouse.db, warehouse.results.name(VIEW)), query=query
    )


def refuse_unsafe_backfill(warehouse: Warehouse) -> None:
    if warehouse.layout == "i2b2":
        raise InputError("A backfill is for OMOP. i2b2 finds facts through their paths, so they are never rewritten.")
    if obstacle := view_obstacle(warehouse):
        raise InputError(f"A backfill keeps what it overwrites beside the measurements, for undo, but {obstacle}.")
    warehouse.require("measurement", "measurement_id", "measurement_concept_id")
    if warehouse.count("omop/writeback/repeated_ids"):
        raise InputError("measurement_id is empty or repeated in some rows, so a backfill could not be undone.")


def forget_reloaded_rows(writer: Writer) -> None:
    """A row that is unmapped though `lab_mapping` maps it was loaded anew, so no earlier backfill has a claim on it."""
    named = _tables(writer.warehouse)
    writer.create(LAB_MAPPING)
    writer.create(BACKFILLED)
    rows = writer.warehouse.render("omop/writeback/rows_to_backfill", step=0, **named)
    writer.execute("common/writeback/delete_matching", table=named["backfilled"], rows=rows, key=_BACKFILLED_KEY)


def update_backfill(writer: Writer, ledger: Ledger, filling_step: int | None) -> None:
    """Backfilled rows follow `lab_mapping`. With no mapping, or after an undo, they get back what they had."""
    warehouse = writer.warehouse
    named = _tables(warehouse)
    if filling_step:
        rows = warehouse.render("omop/writeback/rows_to_backfill", step=filling_step, **named)
        arriving = {"rows": rows, "key": _BACKFILLED_KEY, "columns": list(BACKFILLED.schema)}
        writer.execute("common/writeback/insert_absent", table=named["backfilled"], **arriving)
    spelled = warehouse.columns("measurement")
    filled = [name for name in _FILLED if name in spelled]
    writer.execute(
        "common/writeback/update_from",
        table=portable(warehouse.db, warehouse.table("measurement")),
        rows=warehouse.render("omop/writeback/backfill_values", undone=ledger.undone, spelled=spelled, **named),
        key=[spelled["measurement_id"]],
        columns=[spelled[name] for name in filled],
    )
    if undone := [step.step for step in ledger.steps if step.backfill and step.step in ledger.undone]:
        writer.execute("common/delete_rows", table=named["backfilled"], where={"step": undone})


def _fact_columns(warehouse: Warehouse) -> list[str]:
    return list(warehouse.columns(_FACTS[warehouse.layout]))


def _tables(warehouse: Warehouse) -> dict[str, Any]:
    ours = {
        "mapping": LAB_MAPPING,
        "backfilled": BACKFILLED,
        "decision": MAPPING_DECISION,
        "local_concept": LOCAL_CONCEPT,
    }
    return {name: portable(warehouse.db, warehouse.results.name(table)) for name, table in ours.items()} | {
        "facts": _all_columns(warehouse, _FACTS[warehouse.layout]),
        "columns": _fact_columns(warehouse),
        "concept": _all_columns(warehouse, "concept") if warehouse.layout == "omop" else None,
    }


def _all_columns(warehouse: Warehouse, table: str) -> Sql:
    """As `cdm` in a template, but with the table's other columns too, in their stored types."""
    spelled = warehouse.columns(table)
    names = list(dict.fromkeys([*spelled, *tables.columns(table)]))
    codes = ("measurement_source_value", "unit_source_value", "concept_cd", "units_cd")
    read = [(column, spelled.get(column.name), column.name in codes) for column in tables.schema(table, names)]
    return warehouse.db.render(
        "common/declared_table", table=portable(warehouse.db, warehouse.table(table)), columns=read
    )
