"""Writes the approved concepts into the measurements that have none."""

from pathlib import Path

from omop_gram.progress import step
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.ledger import Step
from omop_gram.warehouse.results import now
from omop_gram.warehouse.writeback.measurements import Usage, refuse_unsafe_backfill
from omop_gram.warehouse.writeback.outcome import WrittenBack
from omop_gram.warehouse.writeback.plan import carry_out, opened, planned, vocabulary_for


def backfill_mappings(warehouse: Warehouse, *, dry_run: bool = False, sql: str | Path | None = None) -> WrittenBack:
    """Touches only rows whose concept is 0 or null. They follow later changes of their mapping, and an undo."""
    with opened(warehouse, "backfill", dry_run=dry_run) as (before, run_id), step("Backfilling measurements"):
        refuse_unsafe_backfill(warehouse)
        usage = Usage.read(warehouse)
        n_filled = usage.fillable(before)
        filling = Step(before.next_step, run_id, "backfill", now(), backfill=True)
        after = before.plus(steps=(filling,)) if n_filled else before
        plan = planned(warehouse, before, after, vocabulary_for(warehouse, before), usage)
        carry_out(warehouse, plan, dry_run=dry_run, sql=sql)
    return WrittenBack(plan, run_id, dry_run, sql, {"results_backfilled": n_filled})
