"""What it takes to bring the warehouse in line with a ledger, and carrying that out."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from omop_gram.errors import InputError, OmopGramError
from omop_gram.files import write_text
from omop_gram.labs.review.decisions import Decision, Target
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.extract.lab_usage import Usage
from omop_gram.warehouse.results.run_record import now
from omop_gram.warehouse.results.tables.mapping import BACKFILLED, LAB_MAPPING
from omop_gram.warehouse.writeback import ledger as ledger_tables
from omop_gram.warehouse.writeback import measurements
from omop_gram.warehouse.writeback.backfill import Backfill, write_backfill
from omop_gram.warehouse.writeback.changes import Change
from omop_gram.warehouse.writeback.ledger import Ledger, Step
from omop_gram.warehouse.writeback.measurements import View
from omop_gram.warehouse.writeback.targets import TargetConcepts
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
    def step(self) -> Step | None:
        return self.after.step_since(self.before)

    def __bool__(self) -> bool:
        return self.after is not self.before or self.mappings is not None or any([*self.changes, self.view])


@contextmanager
def opened(warehouse: Warehouse, command: str, *, dry_run: bool) -> Iterator[tuple[Ledger, int]]:
    """The ledger and this run's id, in one transaction for all that is read and written.

    Other writers are kept out. A dry run leaves no trace, not even in `run`.
    """
    with ExitStack() as stack:
        run_id = 0
        if not dry_run:
            run_id = stack.enter_context(warehouse.results.run(f"map-labs {command}")).id
            stack.enter_context(warehouse.db.lock("the vocabulary"))
        stack.enter_context(_foreign_keys_explained())
        warehouse.refresh()
        transactions = [_after_reloads(warehouse, dry_run)]
        # Across two databases the inner commit comes first. The order is the one that running again can repair.
        if warehouse.results.db is not warehouse.db:
            transactions.insert(0 if command == "undo" else 1, warehouse.results.db.transaction())
        for transaction in transactions:
            stack.enter_context(transaction)
        warehouse.refresh()  # The ETL that it waited for may have built a table anew.
        yield Ledger.read(warehouse.results), run_id


def _after_reloads(warehouse: Warehouse, dry_run: bool) -> AbstractContextManager[None]:
    """A transaction that waits for an ETL's open one: rows that the ETL is putting back must not be written twice."""
    changed = list(map(warehouse.table, warehouse.layout.written_tables()))
    facts = warehouse.table(warehouse.layout.facts)
    return warehouse.db.transaction(reading=[*changed, facts], writing=[] if dry_run else changed)


def vocabulary_for(warehouse: Warehouse, ledger: Ledger, *more: Target) -> TargetConcepts:
    vocabulary = TargetConcepts(warehouse, {*more, *(decision.target for decision in ledger.approvals)})
    if warehouse.layout.maps_by_concept_id and not vocabulary.is_loaded:
        raise InputError(
            "The warehouse's concept table has no LOINC. Load the vocabulary, let its reload finish, "
            "or check --vocabulary-schema. Nothing was changed."
        )
    return vocabulary


def planned(
    warehouse: Warehouse,
    before: Ledger,
    after: Ledger,
    vocabulary: TargetConcepts,
    usage: Usage,
    first_id: int | None = None,
) -> Plan:
    after = after.in_todays_units(usage)
    # A revision keeps its approval's step, so that an undo takes back both.
    stamp = {"vocabulary_version": vocabulary.version, "recorded_at": now()}
    holding = [it for it in after.standing.current.values() if it.verdict in ("approved", "review")]
    revisions = (vocabulary.revised(decision, after.standing) for decision in holding if vocabulary.is_loaded)
    revised = tuple(it._replace(**stamp) for it in revisions if it)  # type: ignore[arg-type]
    plan = Plan(before, after.plus(decisions=revised), revised=revised, usage=usage)
    plan = warehouse.layout.with_changes(plan, vocabulary, first_id)
    return replace(plan, view=measurements.changed_view(warehouse) if after.approvals else None)


def carry_out(warehouse: Warehouse, plan: Plan, *, dry_run: bool, sql: str | Path | None) -> None:
    """Inside `opened`."""
    if sql:
        _write_script(warehouse, plan, Path(sql), dry_run)
    elif plan and not dry_run:
        _refuse_without_rights(warehouse, plan)
        _write(Writer(warehouse), plan, with_ledger=True)


def _write(writer: Writer, plan: Plan, *, with_ledger: bool) -> None:
    """An apply is recorded first and an undo last, so that with no transactions the same command finishes either."""
    if with_ledger and not _is_undo(plan):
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
