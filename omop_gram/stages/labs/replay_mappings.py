"""Restores the mappings after a reload of the vocabulary or ontology."""

import logging
from pathlib import Path

from omop_gram.files.protection import refuse_overwriting
from omop_gram.labs.review.usagi import write_usagi
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.writeback.backfill import n_fillable
from omop_gram.warehouse.writeback.opening import opened
from omop_gram.warehouse.writeback.outcome import WrittenBack
from omop_gram.warehouse.writeback.plan import Plan

log = logging.getLogger(__name__)


def replay_mappings(
    warehouse: Warehouse, *, dry_run: bool = False, sql: str | Path | None = None, review: str | Path | None = None
) -> WrittenBack:
    """Writes what is missing, follows targets that were replaced, and puts doubtful ones on hold.

    It also makes the view anew on a table that was built anew. With nothing missing it writes nothing.

    Args:
        review: A Usagi file to write, with the mappings that are on hold.
        dry_run, sql: As in `apply_mappings`.

    Example:
        replay_mappings(warehouse, review="on_hold.csv").to_review
    """
    refuse_overwriting([], [sql, review])
    with opened(warehouse, "replay", dry_run, sql) as writing:
        ledger = writing.ledger
        if not ledger.approvals:
            return WrittenBack(Plan(ledger, ledger), writing.run_id, dry_run)
        vocabulary = writing.vocabulary()
        replayed = writing.follow(ledger, vocabulary)
    plan = replayed.plan
    followed = sum(decision.verdict == "approved" for decision in plan.revised)
    unfilled = n_fillable(plan.backfill.leaves(plan.usage), plan.after.standing) if ledger.backfills else None
    if unfilled:
        log.warning(
            "%d result(s) lack their approved concept in measurement. `map-labs backfill` fills them.", unfilled
        )
    if review:
        write_usagi(replayed.to_review, vocabulary.candidates(plan.after.standing), review, warehouse.settings.encoding)
    elif len(replayed.to_review):
        log.warning(
            "%d mapping(s) are on hold. `map-labs replay --review FILE` writes them out.", len(replayed.to_review)
        )
    return replayed.with_figures(targets_followed=followed, results_to_backfill=unfilled)
