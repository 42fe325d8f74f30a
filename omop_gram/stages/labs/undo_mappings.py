"""Takes back an apply or a backfill."""

from pathlib import Path

from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.writeback.opening import opened
from omop_gram.warehouse.writeback.outcome import WrittenBack


def undo_mappings(
    warehouse: Warehouse, run_id: int | None = None, *, dry_run: bool = False, sql: str | Path | None = None
) -> WrittenBack:
    """Leaves the warehouse as if an apply or a backfill had never been.

    Args:
        run_id: The run to take back. By default the last that changed something.
        dry_run, sql: As in `apply_mappings`.

    Example:
        undo_mappings(warehouse, applied.run_id)
    """
    with opened(warehouse, "undo", dry_run, sql) as writing:
        undone = writing.ledger.step_to_undo(run_id)
        after = writing.ledger.plus(steps=(writing.step("undo", undoes=undone.step),))
        written = writing.follow(after, writing.vocabulary())
    return written.with_figures(undone={"run_id": undone.run_id, "action": undone.action, "file": undone.file})
