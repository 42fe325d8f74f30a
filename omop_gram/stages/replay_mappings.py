"""Restores the mappings after a reload of the vocabulary or ontology."""

import logging
from pathlib import Path

import pandas as pd

from omop_gram.labs.usagi import KEY, write_usagi
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.writeback.outcome import WrittenBack
from omop_gram.warehouse.writeback.plan import Plan, carry_out, opened, planned, vocabulary_for
from omop_gram.warehouse.writeback.targets import Vocabulary

log = logging.getLogger(__name__)


def replay_mappings(
    warehouse: Warehouse, *, dry_run: bool = False, sql: str | Path | None = None, review: str | Path | None = None
) -> WrittenBack:
    """Follows targets that were replaced, and puts doubtful ones on hold; `review` names a Usagi file for those.

    With nothing missing it writes nothing, and it reads no lab result.
    """
    with opened(warehouse, "replay", dry_run=dry_run) as (ledger, run_id):
        if not ledger.approvals:
            return WrittenBack(Plan(ledger, ledger), run_id, dry_run)
        vocabulary = vocabulary_for(warehouse, ledger)
        plan = planned(warehouse, ledger, ledger, vocabulary)
        carry_out(warehouse, plan, dry_run=dry_run, sql=sql)
    followed = sum(decision.verdict == "approved" for decision in plan.revised)
    replayed = WrittenBack(plan, run_id, dry_run, sql, {"targets_followed": followed})
    if review:
        write_usagi(replayed.to_review, _suggestions(plan, vocabulary), review)
    elif len(replayed.to_review):
        log.warning(
            "%d mapping(s) are on hold. `map-labs replay --review FILE` writes them out.", len(replayed.to_review)
        )
    return replayed


def _suggestions(plan: Plan, vocabulary: Vocabulary) -> pd.DataFrame:
    rows = [
        (*held.key, rank, *concept.target, concept.concept_name, 0.0, "review", held.evidence)
        for held in plan.after.standing.current.values()
        if held.verdict == "review"
        for rank, concept in enumerate(vocabulary.suggestions(held.target), 1)
        if not plan.after.standing.rejects(held.key, concept.target)
    ]
    return pd.DataFrame(
        rows, columns=[*KEY, "rank", "concept_id", "loinc", "concept_name", "probability", "status", "evidence"]
    )
