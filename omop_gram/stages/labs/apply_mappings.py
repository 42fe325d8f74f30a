"""Writes the decisions in a Usagi file to the ledger and the warehouse."""

import logging
from collections import Counter
from itertools import filterfalse
from pathlib import Path

from omop_gram.files.protection import refuse_overwriting
from omop_gram.labs.review.rejects import set_aside
from omop_gram.labs.review.verdicts import read_review
from omop_gram.progress import step
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.writeback.backfill import n_fillable, refuse_unsafe_backfill
from omop_gram.warehouse.writeback.measurements import VIEW, view_obstacle
from omop_gram.warehouse.writeback.opening import opened
from omop_gram.warehouse.writeback.outcome import WrittenBack
from omop_gram.warehouse.writeback.validation import validated

log = logging.getLogger(__name__)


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
    """Checks a reviewed Usagi file, then writes its APPROVED rows, all or none.

    Args:
        dry_run: Only say what would change.
        sql: Leave the changes to a script of this name, for someone with more rights.
        skip_invalid: Leave invalid rows out, and list them in a file, which `rejects` may name.
        The others are the options of `omop-gram map-labs apply`.

    Example:
        apply_mappings(warehouse, "review.csv", dry_run=True).mappings
    """
    refuse_overwriting([file], [rejects, sql])
    review = read_review(file, accept_confident=accept_confident, encoding=warehouse.settings.encoding)
    with opened(warehouse, "apply", dry_run, sql) as writing, step("Applying the review"):
        if backfill:
            refuse_unsafe_backfill(warehouse)
        vocabulary, usage = writing.vocabulary(*(decision.target for decision in review.decisions)), writing.usage
        decisions = validated(review, vocabulary, usage.n_rows, warehouse.layout)
        left_out = set_aside(review, skip_invalid=skip_invalid, path=rejects)
        current, applied = writing.ledger.in_todays_units(usage), writing.step("apply", file=Path(file).name)
        after = current.with_review(decisions, applied, vocabulary.version, source_vocabulary_id)
        news = after.decisions[len(current.decisions) :]
        if old := list(filter(writing.ledger.standing.is_overtaken, news)):
            log.warning(
                "%d approved row(s) overrule a later decision, such as row %d, %s. "
                "If this is an old file, `map-labs undo` takes it back.",
                *(len(old), old[0].file_row, old[0].key),
            )
        n_filled = n_fillable(usage, after.standing) if backfill else 0
        if news or n_filled:
            after = after.plus(steps=(applied._replace(backfill=n_filled > 0),))
        written = writing.follow(after, vocabulary, first_id)
    for table in filterfalse(warehouse.has, warehouse.layout.written_if_present):
        log.warning("The warehouse has no %s, so that table is skipped.", table)
    if obstacle := view_obstacle(warehouse):
        log.warning("There is no view %s, since %s. The table lab_mapping has the mappings.", VIEW, obstacle)
    if not review.decisions:
        other_way = "" if accept_confident else ", or pass --accept-confident"
        log.warning("%s has no APPROVED or FLAGGED row. Review it first%s.", file, other_way)
    return written.with_figures(
        file=dict(Counter(str(decision.verdict) for decision in decisions), undecided=review.skipped),
        **left_out,
        results_covered=sum(n_rows for key, n_rows in usage.n_rows.items() if written.plan.after.standing.mapping(key)),
        results_backfilled=n_filled if backfill else None,
    )
