"""Writes the approved concepts into the measurements that have none."""

from pathlib import Path

from omop_gram.progress import step
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.writeback.backfill import n_fillable, refuse_unsafe_backfill
from omop_gram.warehouse.writeback.opening import opened
from omop_gram.warehouse.writeback.outcome import WrittenBack


def backfill_mappings(warehouse: Warehouse, *, dry_run: bool = False, sql: str | Path | None = None) -> WrittenBack:
    """Fills the rows without a valid LOINC concept. They follow later changes of their mapping, and an undo.

    Args:
        dry_run, sql: As in `apply_mappings`.

    Example:
        backfill_mappings(warehouse).measurements_changed
    """
    with opened(warehouse, "backfill", dry_run, sql) as writing, step("Backfilling measurements"):
        refuse_unsafe_backfill(warehouse)
        current = writing.ledger.in_todays_units(writing.usage)
        n_filled = n_fillable(writing.usage, current.standing)
        after = current.plus(steps=(writing.step("backfill", backfill=True),)) if n_filled else current
        return writing.follow(after, writing.vocabulary()).with_figures(results_backfilled=n_filled)
