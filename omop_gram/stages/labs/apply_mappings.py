"""Writes the decisions in a Usagi file to the ledger and the warehouse."""

import logging
from collections import Counter
from itertools import filterfalse
from pathlib import Path

from omop_gram.errors import InputError
from omop_gram.files.protection import refuse_overwriting
from omop_gram.labs.review.decisions import AUTHOR, Decision, Standing
from omop_gram.labs.review.rejects import set_aside
from omop_gram.labs.review.verdicts import read_review
from omop_gram.progress import step
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.results.run_record import now
from omop_gram.warehouse.writeback import measurements
from omop_gram.warehouse.writeback.backfill import n_fillable, read_usage, refuse_unsafe_backfill
from omop_gram.warehouse.writeback.ledger import Step
from omop_gram.warehouse.writeback.outcome import WrittenBack
from omop_gram.warehouse.writeback.plan import carry_out, opened, planned, vocabulary_for
from omop_gram.warehouse.writeback.validation import validated

log = logging.getLogger(__name__)

VOCABULARY_ID_LENGTH = 20


def apply_mappings(
    warehouse: Warehouse,
    file: str | Path,
    *,
    dry_run: bool = False,
    sql: str | Path | None = None,
    accept_confident: bool = False,
    backfill: bool = False,
    first_id: int | None = None,
    skip_invalid: bool = False,
    rejects: str | Path | None = None,
    source_vocabulary_id: str | None = None,
) -> WrittenBack:
    """Checks the whole file, then writes its APPROVED rows, all or none. With `sql`, that is left to a script.

    With `skip_invalid`, invalid rows are left out and listed in a file, which `rejects` may name.
    """
    refuse_overwriting([file], [rejects, sql])
    review = read_review(file, accept_confident=accept_confident, encoding=warehouse.settings.encoding)
    with opened(warehouse, "apply", dry_run=dry_run) as (before, run_id), step("Applying the review"):
        if backfill:
            refuse_unsafe_backfill(warehouse)
        vocabulary = vocabulary_for(warehouse, before, *(decision.target for decision in review.decisions))
        usage = read_usage(warehouse, before)
        decisions = validated(review, vocabulary, usage.n_rows, warehouse.layout)
        left_out = set_aside(review, skip_invalid=skip_invalid, path=rejects)
        current = before.in_todays_units(usage)
        filed = _filed(decisions, current.standing, source_vocabulary_id)
        news = Standing.after(current.in_force).take_news(filed)
        if old := [decision for decision in news if before.standing.is_overtaken(decision)]:
            log.warning(
                "%d approved row(s) overrule a later decision, such as row %d, %s. "
                "If this is an old file, `map-labs undo` takes it back.",
                *(len(old), old[0].file_row, old[0].key),
            )
        applied = Step(before.next_step, run_id, "apply", now(), Path(file).name)
        after = current.plus(decisions=tuple(_stamped(it, applied, vocabulary.version) for it in news))
        n_filled = n_fillable(usage, after.standing) if backfill else 0
        if news or n_filled:
            after = after.plus(steps=(applied._replace(backfill=n_filled > 0),))
        plan = planned(warehouse, before, after, vocabulary, usage, first_id)
        carry_out(warehouse, plan, dry_run=dry_run, sql=sql)
    _say_what_is_skipped(warehouse)
    if not review.decisions:
        log.warning("%s has no APPROVED or FLAGGED row. Review it first, or pass --accept-confident.", file)
    standing = plan.after.standing
    figures = {
        "file": dict(Counter(str(decision.verdict) for decision in decisions), undecided=review.skipped),
        **left_out,
        "results_covered": sum(n_rows for key, n_rows in usage.n_rows.items() if standing.mapping(key)),
        "results_backfilled": n_filled if backfill else None,
    }
    return WrittenBack(plan, run_id, dry_run, sql, figures)


def _filed(decisions: list[Decision], standing: Standing, chosen: str | None) -> list[Decision]:
    """Unless a source vocabulary is chosen, a code stays in its own, and a new code joins the last one's."""
    if chosen is not None and not (0 < len(chosen) <= VOCABULARY_ID_LENGTH and chosen == chosen.strip()):
        raise InputError(
            f"--source-vocabulary-id takes 1 to {VOCABULARY_ID_LENGTH} characters with no space around them, "
            f"not {chosen!r}."
        )
    of_codes = {key.every_unit(): it.source_vocabulary_id for key, it in standing.last_approved.items()}
    latest = next(reversed(of_codes.values()), AUTHOR)
    return [
        it._replace(source_vocabulary_id=chosen or of_codes.get(it.key.every_unit(), latest))
        if it.verdict == "approved"
        else it
        for it in decisions
    ]


def _stamped(decision: Decision, applied: Step, vocabulary_version: str) -> Decision:
    return decision._replace(
        decided_at=decision.decided_at or applied.recorded_at,
        vocabulary_version=vocabulary_version,
        step=applied.step,
        recorded_at=applied.recorded_at,
    )


def _say_what_is_skipped(warehouse: Warehouse) -> None:
    for table in filterfalse(warehouse.has, warehouse.layout.written_if_present):
        log.warning("The warehouse has no %s, so that table is skipped.", table)
    if obstacle := measurements.view_obstacle(warehouse):
        log.warning(
            "There is no view %s, since %s. The table lab_mapping has the mappings.", measurements.VIEW, obstacle
        )
