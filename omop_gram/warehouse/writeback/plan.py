"""What it takes to bring the warehouse in line with a ledger, and carrying that out."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from omop_gram.errors import InputError, OmopGramError
from omop_gram.files import write_text
from omop_gram.labs.decisions import Decision, Target
from omop_gram.warehouse import ledger as ledger_tables
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.ledger import Ledger, Step
from omop_gram.warehouse.results import now
from omop_gram.warehouse.writeback import i2b2, measurements, omop
from omop_gram.warehouse.writeback.changes import Change
from omop_gram.warehouse.writeback.local_concepts import FIRST_ID
from omop_gram.warehouse.writeback.measurements import BACKFILLED, LAB_MAPPING, Usage
from omop_gram.warehouse.writeback.targets import Vocabulary
from omop_gram.warehouse.writeback.writer import Script, Writer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    before: Ledger
    after: Ledger
    changes: list[Change] = field(default_factory=list)
    mappings: pa.Table | None = None  # The new rows of `lab_mapping`.
    needs_view: bool = False
    revised: tuple[Decision, ...] = ()  # Approvals that the vocabulary has moved on from.

    @property
    def step(self) -> Step | None:
        return self.after.steps[-1] if self.after.steps != self.before.steps else None

    @property
    def touches_backfill(self) -> bool:
        backfills = [step for step in self.after.steps if step.backfill and step.step not in self.before.undone]
        has_cause = self.mappings is not None or any(
            self.step and it.step in (self.step.step, self.step.undoes) for it in backfills
        )
        return bool(backfills) and has_cause

    def __bool__(self) -> bool:
        return self.after is not self.before or any(self.changes) or self.mappings is not None or self.needs_view


@contextmanager
def opened(warehouse: Warehouse, command: str, *, dry_run: bool) -> Iterator[tuple[Ledger, int]]:
    """The ledger and this run's id, with other writers kept out. A dry run leaves no trace, not even in `run`."""
    warehouse.refresh()
    if dry_run:
        yield Ledger.read(warehouse.results), 0
        return
    with warehouse.results.run(f"map-labs {command}") as run, warehouse.db.lock("the vocabulary"):
        yield Ledger.read(warehouse.results), run.id


def vocabulary_for(warehouse: Warehouse, ledger: Ledger, *more: Target) -> Vocabulary:
    vocabulary = Vocabulary(warehouse, {*more, *(decision.target for decision in ledger.approvals)})
    if warehouse.layout == "omop" and not vocabulary.is_loaded:
        raise InputError(
            "The warehouse's concept table has no LOINC. Load the vocabulary, let its reload finish, "
            "or check --vocabulary-schema. Nothing was changed."
        )
    return vocabulary


def planned(
    warehouse: Warehouse,
    before: Ledger,
    after: Ledger,
    vocabulary: Vocabulary,
    usage: Usage | None = None,
    first_id: int = FIRST_ID,
) -> Plan:
    # A revision keeps its approval's step, so that an undo takes back both.
    stamp = {"vocabulary_version": vocabulary.version, "recorded_at": now()}
    holding = [it for it in after.standing.current.values() if it.verdict != "no_match" and vocabulary.is_loaded]
    revisions = (vocabulary.revised(decision, after.standing) for decision in holding)
    revised = tuple(it._replace(**stamp) for it in revisions if it)  # type: ignore[arg-type]
    after = after.plus(decisions=revised)
    if warehouse.layout == "i2b2":
        changes = i2b2.changes(warehouse, after)
    else:
        after, changes = omop.changes(
            warehouse, after, vocabulary, usage.source_concept_ids if usage else set(), first_id
        )
    mappings = measurements.changed_mappings(warehouse, after)
    needs_view = bool(after.approvals) and measurements.view_is_stale(warehouse)
    return Plan(before, after, changes, mappings, needs_view, revised)


def carry_out(warehouse: Warehouse, plan: Plan, *, dry_run: bool, sql: str | Path | None) -> None:
    if sql:
        _write_script(warehouse, plan, Path(sql), dry_run)
    elif plan and not dry_run:
        _refuse_without_rights(warehouse, plan)
        # Across two databases the inner commit comes first. The order is the one that running again can repair.
        ledger_db, other_db = warehouse.results.db, warehouse.db
        outer, inner = (ledger_db, other_db) if _is_undo(plan) else (other_db, ledger_db)
        with _foreign_keys_explained(), outer.transaction(), inner.transaction():
            _write(Writer(warehouse), plan, with_ledger=True)


def _write(writer: Writer, plan: Plan, *, with_ledger: bool) -> None:
    """An apply is recorded first and an undo last, so that with no transactions the same command finishes either."""
    if with_ledger and not _is_undo(plan):
        _record(writer, plan)
    for change in plan.changes:
        writer.add_and_update(change)
    if plan.touches_backfill:
        measurements.forget_reloaded_rows(writer)
    if with_ledger and plan.mappings is not None:
        writer.replace(LAB_MAPPING, plan.mappings)
    if plan.needs_view:
        measurements.create_view(writer)
    if plan.touches_backfill:
        measurements.update_backfill(writer, plan.after, plan.step.step if plan.step and plan.step.backfill else None)
    for change in reversed(plan.changes):
        writer.remove(change)
    if with_ledger and _is_undo(plan):
        _record(writer, plan)


def _record(writer: Writer, plan: Plan) -> None:
    for table, rows in plan.after.added_since(plan.before):
        writer.append(table, rows)


def _is_undo(plan: Plan) -> bool:
    return bool(plan.step and plan.step.undoes)


def _write_script(warehouse: Warehouse, plan: Plan, path: Path, dry_run: bool) -> None:
    script, writer = Script(warehouse), Writer(warehouse)
    with_ledger = warehouse.results.db is warehouse.db
    if plan and with_ledger:
        script.stop_if_longer(ledger_tables.MAPPING_STEP, len(plan.after.steps))
    _write(script, plan, with_ledger=with_ledger)
    write_text(path, script.text())
    if dry_run or not plan:
        return
    with warehouse.results.db.transaction():
        if with_ledger:  # Made now, and empty, they belong to this account and not to the one that runs the script.
            for table in [*ledger_tables.TABLES, LAB_MAPPING, *[BACKFILLED][: plan.touches_backfill]]:
                writer.create(table)
            if plan.needs_view:
                measurements.create_view(writer)
        else:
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
    ] + [("UPDATE", "measurement")] * plan.touches_backfill
    if lacking := [
        f"{right} on {table}" for right, table in needed if not warehouse.db.may(right, warehouse.table(table))
    ]:
        raise InputError(
            f"This account lacks the rights to {', '.join(lacking)}. Nothing was changed. "
            "With --sql FILE you get a script for someone who has them."
        )


@contextmanager
def _foreign_keys_explained() -> Iterator[None]:
    try:
        yield
    except OmopGramError as error:
        if "foreign key" not in str(error):
            raise
        raise InputError(
            f"{error}. Nothing was changed. Our rows need concept 0, the domain Measurement, the class Undefined and "
            "the relationships 'Maps to' and 'Mapped from'; and a local concept that is in use cannot be removed."
        ) from None
