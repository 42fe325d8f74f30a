"""Writes the approved concepts into the measurements that have none."""

from pathlib import Path

from omop_gram.files.protection import refuse_overwriting
from omop_gram.progress import step
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.results.run_record import now
from omop_gram.warehouse.writeback.backfill import n_fillable, read_usage, refuse_unsafe_backfill
from omop_gram.warehouse.writeback.ledger import Step
from omop_gram.warehouse.writeback.outcome import WrittenBack
from omop_gram.warehouse.writeback.plan import carry_out, opened, planned, vocabulary_for


def backfill_mappings(warehouse: Warehouse, *, dry_run: bool = False, sql: str | Path | None = None) -> WrittenBack:
    """Touches only rows without a valid LOINC concept. They follow later changes of their mapping, and an undo."""
    refuse_overwriting([], [sql])
    with opened(warehouse, "backfill", dry_run=dry_run) as (before, run_id), step("Backfilling measurements"):
        refuse_unsafe_backfill(warehouse)
        usage = read_usage(warehouse, before)
        current = before.in_todays_units(usage)
        n_filled = n_fillable(usage, current.standing)
        filling = Step(before.next_step, run_id, "backfill", now(), backfill=True)
        after = current.plus(steps=(filling,)) if n_filled else current
        plan = planned(warehouse, before, after, vocabulary_for(warehouse, before), usage)
        carry_out(warehouse, plan, dry_run=dry_run, sql=sql)
    return WrittenBack(plan, run_id, dry_run, sql, {"results_backfilled": n_filled})
