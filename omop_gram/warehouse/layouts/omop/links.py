"""The link from a local code to its target, of which OMOP keeps two forms: relationships and source_to_concept_map."""

import logging
from collections.abc import Collection, Iterator
from datetime import date
from typing import NamedTuple

from omop_gram.labs.review.decisions import Key, Standing
from omop_gram.warehouse.writeback.changes import Row
from omop_gram.warehouse.writeback.targets import Concept, TargetConcepts

log = logging.getLogger(__name__)

# An ETL may compare these with a result's date, so a mapping holds from the start of time, as in Usagi's exports.
VALID = {"valid_start_date": date(1970, 1, 1), "valid_end_date": date(2099, 12, 31), "invalid_reason": None}
# Our rows about a concept of the site's start on this day. Nothing else in them could tell them from the site's own.
OUR_START = date(1969, 12, 1)


class Link(NamedTuple):
    key: Key
    concept: Row
    target: Concept
    validity: Row


def links_of(standing: Standing, concepts: dict[Key, Row], vocabulary: TargetConcepts) -> Iterator[Link]:
    for key, retired in standing.retired.items():
        for target, (day, replaced) in retired.items():
            # A row cannot point at a concept that a reload took away.
            if (concept := vocabulary.by_id.get(target.concept_id)) and concept.target == target:
                ended = VALID | {"valid_end_date": day, "invalid_reason": "U" if replaced else "D"}
                yield Link(key, concepts[key], concept, ended)
    for key, decision in standing.approved.items():
        yield Link(key, concepts[key], vocabulary.by_id[decision.target.concept_id], VALID)


def is_valid(row: Row) -> bool:
    return not (row["invalid_reason"] or "").strip()


def warn_of_rivals(table: str, rivals: Collection[tuple[Key, int]], *, left_out: bool) -> None:
    if rivals:
        key, concept_id = next(iter(rivals))
        remedy = "Ours are left out of that table until you retire those and run `map-labs replay`."
        log.warning(
            "The site's own rows in %s give %d approved code(s) another target: %s goes to concept %d. %s",
            *(table, len(rivals), key, concept_id, remedy if left_out else "Check which rows your ETL reads."),
        )
