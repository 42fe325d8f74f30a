"""What apply, backfill, undo and replay share: one transaction, in which the warehouse is made to follow a ledger."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from omop_gram.errors import InputError, OmopGramError
from omop_gram.files.protection import refuse_overwriting
from omop_gram.labs.review.decisions import Target
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.extract.lab_usage import Usage
from omop_gram.warehouse.results.run_record import now
from omop_gram.warehouse.results.tables.mapping import BACKFILLED
from omop_gram.warehouse.writeback.ledger import Action, Ledger, Step
from omop_gram.warehouse.writeback.measurements import changed_view, view_obstacle
from omop_gram.warehouse.writeback.outcome import WrittenBack
from omop_gram.warehouse.writeback.plan import Plan, carry_out
from omop_gram.warehouse.writeback.targets import TargetConcepts


@dataclass
class WriteBack:
    warehouse: Warehouse
    ledger: Ledger  # As it is stored.
    run_id: int
    dry_run: bool
    sql: str | Path | None

    @cached_property
    def usage(self) -> Usage:
        results = self.warehouse.results
        has_claims = self.ledger.backfills and not view_obstacle(self.warehouse) and results.exists(BACKFILLED)
        return Usage.read(self.warehouse, results.name(BACKFILLED) if has_claims else None)

    def step(self, action: Action, **details: Any) -> Step:
        return Step(len(self.ledger.steps) + 1, self.run_id, action, now(), **details)

    def vocabulary(self, *more: Target) -> TargetConcepts:
        vocabulary = TargetConcepts(self.warehouse, {*more, *(it.target for it in self.ledger.approvals)})
        if self.warehouse.layout.maps_by_concept_id and not vocabulary.is_loaded:
            raise InputError(
                "The warehouse's concept table has no LOINC. Load the vocabulary, let its reload finish, "
                "or check --vocabulary-schema. Nothing was changed."
            )
        return vocabulary

    def follow(self, after: Ledger, vocabulary: TargetConcepts, first_id: int | None = None) -> WrittenBack:
        """Stores what `after` adds to the ledger, and brings the warehouse in line with it."""
        after = after.in_todays_units(self.usage)
        # A revision keeps its approval's step, so that an undo takes back both.
        holding = [it for it in after.standing.current.values() if it.verdict in ("approved", "review")]
        revisions = (vocabulary.revised(decision, after.standing) for decision in holding if vocabulary.is_loaded)
        moment = now()
        revised = tuple(
            it._replace(vocabulary_version=vocabulary.version, recorded_at=moment) for it in revisions if it
        )
        plan = Plan(self.ledger, after.plus(decisions=revised), revised=revised, usage=self.usage)
        plan = self.warehouse.layout.with_changes(plan, vocabulary, first_id)
        plan = replace(plan, view=changed_view(self.warehouse) if after.approvals else None)
        carry_out(self.warehouse, plan, dry_run=self.dry_run, sql=self.sql)
        return WrittenBack(plan, self.run_id, self.dry_run, self.sql)


@contextmanager
def opened(warehouse: Warehouse, command: str, dry_run: bool, sql: str | Path | None) -> Iterator[WriteBack]:
    """Other writers are kept out. A dry run leaves no trace, not even in `run`."""
    refuse_overwriting([], [sql])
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
        yield WriteBack(warehouse, Ledger.read(warehouse.results), run_id, dry_run, sql)


def _after_reloads(warehouse: Warehouse, dry_run: bool) -> AbstractContextManager[None]:
    """A transaction that waits for an ETL's open one: rows that the ETL is putting back must not be written twice."""
    changed = list(map(warehouse.table, warehouse.layout.written_tables()))
    facts = warehouse.table(warehouse.layout.facts)
    return warehouse.db.transaction(reading=[*changed, facts], writing=[] if dry_run else changed)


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
