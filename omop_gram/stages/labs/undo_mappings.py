"""Takes back an apply or a backfill."""

from pathlib import Path

from omop_gram.errors import InputError
from omop_gram.files.protection import refuse_overwriting
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.results.run_record import now
from omop_gram.warehouse.writeback.backfill import read_usage
from omop_gram.warehouse.writeback.ledger import Ledger, Step
from omop_gram.warehouse.writeback.outcome import WrittenBack
from omop_gram.warehouse.writeback.plan import carry_out, opened, planned, vocabulary_for


def undo_mappings(
    warehouse: Warehouse, run_id: int | None = None, *, dry_run: bool = False, sql: str | Path | None = None
) -> WrittenBack:
    """Leaves the warehouse as if that run, by default the last that changed something, had never been."""
    refuse_overwriting([], [sql])
    with opened(warehouse, "undo", dry_run=dry_run) as (before, own_id):
        undone = _step_to_undo(before, run_id)
        after = before.plus(steps=(Step(before.next_step, own_id, "undo", now(), undoes=undone.step),))
        plan = planned(warehouse, before, after, vocabulary_for(warehouse, before), read_usage(warehouse, before))
        carry_out(warehouse, plan, dry_run=dry_run, sql=sql)
    figures = {"undone": {"run_id": undone.run_id, "action": undone.action, "file": undone.file}}
    return WrittenBack(plan, own_id, dry_run, sql, figures)


def _step_to_undo(ledger: Ledger, run_id: int | None) -> Step:
    steps = [step for step in ledger.steps if step.action != "undo" and step.step not in ledger.undone]
    if not steps:
        raise InputError("There is nothing to undo: no apply or backfill in this results schema is in force.")
    if chosen := [step for step in steps if run_id in (None, step.run_id)]:
        return chosen[-1]
    runs = ", ".join(f"{step.run_id} ({step.file or step.action})" for step in steps[-10:])
    raise InputError(f"Run {run_id} changed no mapping, or is undone already. These runs can be undone: {runs}.")
