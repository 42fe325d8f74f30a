"""The site's own source concepts, which carry the mappings of their codes in place of a twin of ours."""

import logging
from collections import defaultdict
from collections.abc import Iterable

from omop_gram.labs.review.decisions import Key, Standing, Target
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.extract.lab_usage import Usage
from omop_gram.warehouse.terminology import LOCAL_IDS
from omop_gram.warehouse.writeback.changes import OUR_NAME, Row, find
from omop_gram.warehouse.writeback.ledger import Ledger

log = logging.getLogger(__name__)

type SiteCode = tuple[str, str]  # A vocabulary and a concept code, which outlive a renumbering.


class SiteConcepts:
    """`hosts` are the site's concepts that carry each approval, which then needs no concept of ours."""

    def __init__(self, warehouse: Warehouse, ledger: Ledger, usage: Usage) -> None:
        standing = ledger.standing
        our_ids = {local_id for _, local_id in ledger.local_ids}
        ids = {"lowest": LOCAL_IDS[0], "highest": LOCAL_IDS[-1]}
        vocabularies = sorted(vocabularies_of(ledger) - {OUR_NAME})
        template = "omop/writeback/site_concepts"
        found = find(warehouse, "concept", template, vocabularies=vocabularies, **ids) if vocabularies else []
        by_id = {row["concept_id"]: row for row in found if row["concept_id"] not in our_ids}
        by_code: dict[SiteCode, list[Row]] = defaultdict(list)
        for row in by_id.values():
            by_code[row["vocabulary_id"], row["concept_code"]].append(row)

        # The ledger remembers which results point to which concept, since the ETL may need the mapping to load them.
        pointers = {(use.key, host["concept_code"]) for use in usage.uses if (host := by_id.get(use.source_concept_id))}
        approved = {key.every_unit() for key in standing.last_approved}
        wanted = {(key.source, code) for key, code in pointers if key.every_unit() in approved}
        new = sorted(it for it in pointers - set(ledger.site_codes) if (it[0].source, it[1]) in wanted)
        self.ledger = ledger.plus(site_codes=tuple(new))
        users: dict[SiteCode, set[Key]] = defaultdict(set)
        for key, code in self.ledger.site_codes:
            users[key.source, code].add(key)
        pointing = {key.every_unit() for key, _ in self.ledger.site_codes}
        for it in ledger.approvals:
            namesake = it.key.source or it.source_vocabulary_id, it.key.code
            if namesake in by_code and it.key.every_unit() not in pointing:
                users[namesake].add(it.key.every_unit())

        self.ids = {row["concept_id"] for code in users for row in by_code.get(code, ())}
        self.hosts: dict[Key, list[Row]] = {}
        for site_code, keys in _hosted(standing, users):
            for key in keys:
                self.hosts.setdefault(key, []).extend(by_code.get(site_code, ()))
        if absent := [key for key, rows in self.hosts.items() if not rows and standing.mapping(key)]:
            log.warning(
                "%d mapping(s) belong on source concepts that the vocabulary lacks, such as that of %s. "
                "Load those, then run `map-labs replay`.",
                *(len(absent), absent[0]),
            )


def vocabularies_of(ledger: Ledger) -> set[str]:
    """Those that issued an approved code, or that an approval was filed under."""
    return {name for it in ledger.approvals for name in (it.key.source, it.source_vocabulary_id) if name}


def _hosted(standing: Standing, users: dict[SiteCode, set[Key]]) -> Iterable[tuple[SiteCode, set[Key]]]:
    """A concept can carry a mapping only if one target suits all the results that point to it."""
    whole = standing.mapped_whole() if users else {}
    approved: dict[Key, list[Key]] = defaultdict(list)
    for key in standing.last_approved:
        approved[key.every_unit()].append(key)
    for site_code, keys in users.items():
        targets: set[Target | None] = set()
        hosted: set[Key] = set()
        for key in keys:
            code = key.every_unit()
            decision = whole.get(code) or (standing.mapping(key) if key.unit is not None else None)
            targets.add(decision.target if decision else None)
            if code in whole or not any(map(standing.mapping, approved[code])):
                hosted.update(approved[code])
            elif decision:
                hosted.add(decision.key)
        if len(targets) == 1:
            yield site_code, hosted
