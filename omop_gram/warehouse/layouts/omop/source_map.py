"""Our rows in source_to_concept_map, beside the site's own."""

from collections import defaultdict
from collections.abc import Iterable

from omop_gram.labs.review.decisions import Key
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.extract.lab_usage import Usage
from omop_gram.warehouse.layouts.omop.links import OUR_START, Link, is_valid, warn_of_rivals
from omop_gram.warehouse.layouts.omop.local_concepts import recogniser
from omop_gram.warehouse.writeback.changes import OUR_NAME, Change, Found, Row, difference
from omop_gram.warehouse.writeback.ledger import Ledger

SOURCE_MAP = "source_to_concept_map"


def source_map_change(warehouse: Warehouse, ledger: Ledger, usage: Usage, rows: list[Row], links: list[Link]) -> Change:
    written, targets = ledger.links, ledger.target_ids
    has_our_code, vocabularies = recogniser(ledger), {it.source_vocabulary_id for it in ledger.approvals}

    def is_ours(row: Row) -> bool:
        pair = row["source_concept_id"], row["target_concept_id"]
        if row["source_vocabulary_id"] not in vocabularies:
            return False
        if row["valid_start_date"] == OUR_START:  # This table outlives a reload, and so the site's concept too.
            return pair[1] in targets
        return pair in written and has_our_code(pair[0], row["source_code"])

    found = Found(rows, is_ours)
    of_site = _SiteSourceMap(found.theirs, usage)
    wanted = []
    rivals: dict[bool, dict[Key, int]] = {True: {}, False: {}}
    for link in links:
        row = _source_map_row(link, ledger.standing.last_approved[link.key].source_vocabulary_id)
        theirs = of_site.of(link.key, row["source_vocabulary_id"]) if is_valid(row) else []
        left_out = any(_takes_the_place(it, row) for it in theirs)
        if others := {it["target_concept_id"] or 0 for it in theirs} - {link.target.concept_id}:
            rivals[left_out][link.key] = min(others)
        if not left_out:
            wanted.append(row)
    for left_out, targets_of_theirs in rivals.items():
        warn_of_rivals(SOURCE_MAP, targets_of_theirs.items(), left_out=left_out)
    key = ["source_vocabulary_id", "source_code", "source_concept_id", "target_concept_id"]
    return difference(warehouse, SOURCE_MAP, key, wanted, found)


def _source_map_row(link: Link, vocabulary_id: str) -> Row:
    return {
        "source_code": link.concept["concept_code"],
        "source_concept_id": link.concept["concept_id"],
        "source_vocabulary_id": vocabulary_id,
        "source_code_description": link.concept["concept_name"],
        "target_concept_id": link.target.concept_id,
        "target_vocabulary_id": link.target.vocabulary_id,
    } | link.validity


class _SiteSourceMap:
    """The site's valid rows in source_to_concept_map. An ETL that found ours beside one would load a result twice."""

    def __init__(self, rows: Iterable[Row], usage: Usage) -> None:
        self._rows = defaultdict(list)
        for row in filter(is_valid, rows):
            self._rows[row["source_code"]].append(row)
        self._issued = {(key.source, key.code) for key in usage.n_rows}

    def of(self, key: Key, vocabulary_id: str) -> list[Row]:
        """Those for the code, unless the results show that they are about another system's code of that spelling."""
        return [
            row
            for row in self._rows.get(key.code, ())
            if row["source_vocabulary_id"] in (key.source, vocabulary_id)
            or (row["source_vocabulary_id"], key.code) not in self._issued
        ]


def _takes_the_place(theirs: Row, ours: Row) -> bool:
    """Unless the site has said which of its vocabularies a code is in, any of its mappings may be the code's."""
    is_same_vocabulary = theirs["source_vocabulary_id"] == ours["source_vocabulary_id"]
    may_be = ours["source_vocabulary_id"] == OUR_NAME and bool(theirs["target_concept_id"])
    if theirs["source_concept_id"] == ours["source_concept_id"] and theirs["target_concept_id"]:
        return True
    return theirs["source_code"] == ours["source_code"] and (is_same_vocabulary or may_be)
