"""What it takes to bring the warehouse in line with a ledger, and carrying that out."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from omop_gram.errors import InputError
from omop_gram.files import write_text
from omop_gram.labs.review.decisions import Decision
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.extract.lab_usage import Usage
from omop_gram.warehouse.results.tables.mapping import BACKFILLED, LAB_MAPPING
from omop_gram.warehouse.writeback import ledger as ledger_tables
from omop_gram.warehouse.writeback import measurements
from omop_gram.warehouse.writeback.backfill import Backfill, write_backfill
from omop_gram.warehouse.writeback.changes import Change
from omop_gram.warehouse.writeback.ledger import Ledger
from omop_gram.warehouse.writeback.measurements import View
from omop_gram.warehouse.writeback.writer import Script, Writer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    before: Ledger
    after: Ledger
    changes: list[Change] = field(default_factory=list)
    mappings: pa.Table | None = None  # The new rows of `lab_mapping`.
    view: View | None = None  # If it is to be made anew.
    backfill: Backfill = field(default_factory=Backfill)
    revised: tuple[Decision, ...] = ()  # Approvals that the vocabulary has moved on from.
    usage: Usage = field(default_factory=lambda: Usage([]))

    @property
    def is_undo(self) -> bool:
        return any(step.undoes for step in self.after.steps[len(self.before.steps) :])

    def __bool__(self) -> bool:
        return self.after is not self.before or self.mappings is not None or any([*self.changes, self.view])


def carry_out(warehouse: Warehouse, plan: Plan, *, dry_run: bool, sql: str | Path | None) -> None:
    """Inside the transaction in which the plan was made."""
    if sql:
        _write_script(warehouse, plan, Path(sql), dry_run)
    elif plan and not dry_run:
        _refuse_without_rights(warehouse, plan)
        _write(Writer(warehouse), plan, with_ledger=True)


def _write(writer: Writer, plan: Plan, *, with_ledger: bool) -> None:
    """An apply is recorded first and an undo last, so that with no transactions the same command finishes either."""
    if with_ledger and not plan.is_undo:
        _record(writer, plan)
    for change in plan.changes:
        writer.add_and_update(change)
    if plan.backfill:
        write_backfill(writer, plan.backfill)
    if with_ledger and plan.mappings is not None:
        writer.replace(LAB_MAPPING, plan.mappings)
    if plan.view:
        measurements.create_view(writer, plan.view)
    for change in reversed(plan.changes):
        writer.remove(change)
    if with_ledger and plan.is_undo:
        _record(writer, plan)


def _record(writer: Writer, plan: Plan) -> None:
    for table, rows in plan.after.added_since(plan.before):
        writer.append(table, rows)


def _write_script(warehouse: Warehouse, plan: Plan, path: Path, dry_run: bool) -> None:
    script, writer = Script(warehouse), Writer(warehouse)
    with_ledger = warehouse.results.db is warehouse.db
    keeps_ledger = plan and not dry_run
    if keeps_ledger and with_ledger:  # Made now, they belong to this account and not to the one that runs the script.
        for table in [*ledger_tables.TABLES, LAB_MAPPING, *[BACKFILLED][: bool(plan.backfill)]]:
            writer.create(table)
        if plan.view:
            measurements.create_view(writer, plan.view)
    if plan and with_ledger:
        script.stop_if_longer(ledger_tables.MAPPING_STEP, len(plan.after.steps))
    _write(script, plan, with_ledger=with_ledger)
    write_text(path, script.text())
    if keeps_ledger and not with_ledger:
        _record(writer, plan)
        if plan.mappings is not None:
            writer.replace(LAB_MAPPING, plan.mappings)
        log.warning("The script cannot reach --results-dsn, so the ledger there was brought up to date now.")


def _refuse_without_rights(warehouse: Warehouse, plan: Plan) -> None:
    needed = [
        (privilege, change.table)
        for change in plan.changes
        for privilege, rows in [("INSERT", change.added), ("UPDATE", change.updated), ("DELETE", change.removed)]
        if rows
    ] + [("UPDATE", "measurement")] * bool(plan.backfill.moves)
    if lacking := [
        f"{right} on {table}" for right, table in needed if not warehouse.db.may(right, warehouse.table(table))
    ]:
        raise InputError(
            f"This account lacks the rights to {', '.join(lacking)}. Nothing was changed. "
            "With --sql FILE you get a script for someone who has them."
        )
