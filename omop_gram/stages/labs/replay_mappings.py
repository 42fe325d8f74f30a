"""Restores the mappings after a reload of the vocabulary or ontology."""

import logging
from pathlib import Path

import pandas as pd

from omop_gram.files.protection import refuse_overwriting
from omop_gram.labs.review.usagi import KEY, write_usagi
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.writeback.backfill import n_fillable, read_usage
from omop_gram.warehouse.writeback.outcome import WrittenBack
from omop_gram.warehouse.writeback.plan import Plan, carry_out, opened, planned, vocabulary_for
from omop_gram.warehouse.writeback.targets import TargetConcepts

log = logging.getLogger(__name__)


def replay_mappings(
    warehouse: Warehouse, *, dry_run: bool = False, sql: str | Path | None = None, review: str | Path | None = None
) -> WrittenBack:
    """Follows targets that were replaced, and puts doubtful ones on hold; `review` names a Usagi file for those.

    It also makes the view anew on a table that was built anew. With nothing missing it writes nothing.
    """
    refuse_overwriting([], [sql, review])
    with opened(warehouse, "replay", dry_run=dry_run) as (ledger, run_id):
        if not ledger.approvals:
            return WrittenBack(Plan(ledger, ledger), run_id, dry_run)
        vocabulary = vocabulary_for(warehouse, ledger)
        plan = planned(warehouse, ledger, ledger, vocabulary, read_usage(warehouse, ledger))
        carry_out(warehouse, plan, dry_run=dry_run, sql=sql)
    followed = sum(decision.verdict == "approved" for decision in plan.revised)
    unfilled = n_fillable(plan.backfill.leaves(plan.usage), plan.after.standing) if ledger.backfills else None
    if unfilled:
        log.warning(
            "%d result(s) lack their approved concept in measurement. `map-labs backfill` fills them.", unfilled
        )
    replayed = WrittenBack(plan, run_id, dry_run, sql, {"targets_followed": followed, "results_to_backfill": unfilled})
    if review:
        write_usagi(replayed.to_review, _suggestions(plan, vocabulary), review, warehouse.settings.encoding)
    elif len(replayed.to_review):
        log.warning(
            "%d mapping(s) are on hold. `map-labs replay --review FILE` writes them out.", len(replayed.to_review)
        )
    return replayed


def _suggestions(plan: Plan, vocabulary: TargetConcepts) -> pd.DataFrame:
    rows = [
        (*held.key, rank, *concept.target, concept.concept_name, 0.0, "review", held.evidence)
        for held in plan.after.standing.on_hold
        for rank, concept in enumerate(vocabulary.suggestions(held.target), 1)
        if not plan.after.standing.rejects(held.key, concept.target)
    ]
    return pd.DataFrame(
        rows, columns=[*KEY, "rank", "concept_id", "loinc", "concept_name", "probability", "status", "evidence"]
    )
