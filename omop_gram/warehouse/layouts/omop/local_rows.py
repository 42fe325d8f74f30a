"""The rows that the ledger asks of OMOP's vocabulary tables."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator

from omop_gram.errors import InputError
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.extract.lab_usage import Usage
from omop_gram.warehouse.layouts.omop import local_concepts
from omop_gram.warehouse.layouts.omop.links import OUR_START, VALID, Link, is_valid, links_of, warn_of_rivals
from omop_gram.warehouse.layouts.omop.site_concepts import SiteConcepts, vocabularies_of
from omop_gram.warehouse.layouts.omop.source_map import SOURCE_MAP, source_map_change
from omop_gram.warehouse.terminology import LOCAL_IDS
from omop_gram.warehouse.writeback.changes import OUR_NAME, Change, Found, Row, difference, find
from omop_gram.warehouse.writeback.ledger import Ledger
from omop_gram.warehouse.writeback.targets import TargetConcepts

log = logging.getLogger(__name__)

NAME_LENGTH = 255
VOCABULARY_ROW = {
    "vocabulary_id": OUR_NAME,
    "vocabulary_name": "Local laboratory codes, mapped with omop-gram",
    "vocabulary_reference": "omop-gram",
    "vocabulary_version": "1",
    "vocabulary_concept_id": 0,
}
_ENDS = ("concept_id_1", "concept_id_2")


class LocalRows:
    """The local part of the vocabulary tables. Its `ledger` adds the ids and site's concepts that were lacking."""

    def __init__(self, warehouse: Warehouse, ledger: Ledger, usage: Usage, first_id: int) -> None:
        self._warehouse, self._usage = warehouse, usage
        lowest_id = min([first_id, *(local_id for _, local_id in ledger.local_ids)])
        self._concepts = self._between(lowest_id, LOCAL_IDS[-1], "concept", "concept_id")
        self._relationships = self._between(lowest_id, LOCAL_IDS[-1], "concept_relationship", *_ENDS)
        self._site = SiteConcepts(warehouse, ledger, usage)
        if below := [concept_id for concept_id in self._site.ids if concept_id < lowest_id]:
            self._relationships += self._between(min(below), max(below), "concept_relationship", *_ENDS)
        self._source_map: list[Row] = []
        if warehouse.has(SOURCE_MAP):
            warehouse.require(SOURCE_MAP, "source_concept_id")
            ids = {"lowest": min([lowest_id, *below]), "highest": LOCAL_IDS[-1]}
            vocabularies = sorted(vocabularies_of(ledger))
            self._source_map = find(
                warehouse, SOURCE_MAP, "omop/writeback/source_map", vocabularies=vocabularies, **ids
            )
        # That table outlives a reload, so it may hold the ids of concepts that are yet to come back.
        promised = {row["source_concept_id"] for row in self._source_map if row["source_vocabulary_id"] != OUR_NAME}
        self.ledger = local_concepts.with_ids(
            self._site.ledger, self._concepts, self._relationships, usage.concept_ids | promised, first_id
        )
        # Of the keys that have a concept of ours.
        self.ids = {key: local_id for key, local_id in self.ledger.ids.items() if key not in self._site.hosts}
        self._theirs = local_concepts.theirs_among(self._concepts, self.ledger)

    def changes(self, vocabulary: TargetConcepts, ids_in_use: set[int]) -> list[Change]:
        """In the order that foreign keys let rows be added. `ids_in_use` are those that results will point to."""
        standing, ids = self.ledger.standing, self.ledger.ids
        named = {
            key: _concept(ids[key], code, standing.last_approved[key].name)
            for key, code in local_concepts.concept_codes(standing, ids).items()
        }
        wanted = [row for key, row in named.items() if key in self.ids]
        of_other_ledgers = [row for row in self._theirs.values() if row["vocabulary_id"] == OUR_NAME]
        _refuse_doubles(of_other_ledgers, wanted)
        wanted += self._kept(wanted, ids_in_use)
        concepts = Found(self._concepts, lambda row: row["concept_id"] not in self._theirs)
        of_concepts = difference(self._warehouse, "concept", ["concept_id"], wanted, concepts)
        relationships = Found(self._relationships, self._is_our_relationship)
        _refuse_orphans(relationships.theirs, of_concepts.removed)
        links = [placed for link in links_of(standing, named, vocabulary) for placed in self._placed(link)]
        found = [of_concepts, self._of_relationships(links, relationships)]
        if self._warehouse.has(SOURCE_MAP):
            found.append(source_map_change(self._warehouse, self.ledger, self._usage, self._source_map, links))
        if self._warehouse.has("vocabulary"):
            is_alone = bool(ids) and not of_other_ledgers
            rows = find(self._warehouse, "vocabulary", "common/writeback/rows_where", where={"vocabulary_id": OUR_NAME})
            entries = Found(rows, lambda row: is_alone and VOCABULARY_ROW.items() <= row.items())
            entry = [VOCABULARY_ROW] if standing.last_approved or wanted else []
            found.insert(0, difference(self._warehouse, "vocabulary", ["vocabulary_id"], entry, entries))
        return found

    def _between(self, lowest: int, highest: int, table: str, *id_columns: str) -> list[Row]:
        self._warehouse.require(table, *id_columns)
        ids = {"id_columns": id_columns, "lowest": lowest, "highest": highest}
        return find(self._warehouse, table, "omop/writeback/local_rows", **ids)

    def _kept(self, wanted: list[Row], ids_in_use: set[int]) -> list[Row]:
        """Our concepts that no mapping needs but results point to. They give up their code to one that is needed."""
        needed = ids_in_use - self._theirs.keys() - {row["concept_id"] for row in wanted}
        kept = [row for row in self._concepts if row["concept_id"] in needed]
        codes = {row["concept_code"] for row in wanted}
        if kept:
            log.warning(
                "%d local concept(s) stay without a mapping, such as %d, since measurements point to them that no "
                "backfill in this ledger filled. Those rows stay as they are. Once they are loaded anew, "
                "`map-labs replay` removes the concepts.",
                *(len(kept), kept[0]["concept_id"]),
            )
        keys = {local_id: key for key, local_id in self.ledger.local_ids}
        return [
            row | {"concept_code": local_concepts.numbered(keys[row["concept_id"]].code, row["concept_id"])}
            if row["concept_code"] in codes
            else row
            for row in kept
        ]

    def _placed(self, link: Link) -> list[Link]:
        if link.key not in self._site.hosts:
            return [link]
        marked = link.validity | {"valid_start_date": OUR_START}
        return [
            link._replace(concept=link.concept | {"concept_id": host["concept_id"]}, validity=marked)
            for host in self._site.hosts[link.key]
        ]

    def _is_our_relationship(self, row: Row) -> bool:
        local, target = row["concept_id_1"], row["concept_id_2"]
        if row["relationship_id"] == "Mapped from":
            local, target = target, local
        elif row["relationship_id"] != "Maps to":
            return False
        if (local, target) in self.ledger.links and local not in self._theirs:
            return True
        return row["valid_start_date"] == OUR_START and local in self._site.ids and target in self.ledger.target_ids

    def _of_relationships(self, links: list[Link], found: Found) -> Change:
        theirs = defaultdict(set)
        for row in found.theirs:
            if row["relationship_id"] == "Maps to" and is_valid(row):
                theirs[row["concept_id_1"]].add(row["concept_id_2"])
        wanted, rivals = [], {}
        for link in links:
            targets = theirs[link.concept["concept_id"]] if link.key in self._site.hosts else set()
            if not targets:
                wanted.append(link)
            elif is_valid(link.validity) and link.target.concept_id not in targets:
                rivals[link.key] = min(targets)
        warn_of_rivals("concept_relationship", rivals.items(), left_out=True)
        key = [*_ENDS, "relationship_id"]
        return difference(self._warehouse, "concept_relationship", key, _relationships(wanted), found)


def _concept(concept_id: int, code: str, name: str) -> Row:
    return VALID | {
        "concept_id": concept_id,
        "concept_name": (name or code)[:NAME_LENGTH],
        "domain_id": "Measurement",
        "vocabulary_id": OUR_NAME,
        "concept_class_id": "Undefined",
        "standard_concept": None,
        "concept_code": code,
    }


def _relationships(links: list[Link]) -> Iterator[Row]:
    for _, concept, target, validity in links:
        local, standard = concept["concept_id"], target.concept_id
        yield {"concept_id_1": local, "concept_id_2": standard, "relationship_id": "Maps to"} | validity
        yield {"concept_id_1": standard, "concept_id_2": local, "relationship_id": "Mapped from"} | validity


def _refuse_doubles(others: list[Row], concepts: list[Row]) -> None:
    if doubled := {row["concept_code"] for row in others} & {row["concept_code"] for row in concepts}:
        raise InputError(
            f"The vocabulary {OUR_NAME} already has the code {min(doubled)!r}, which this ledger did not write. "
            "Use the --results-schema and --results-dsn of the run that did. Nothing was changed."
        )


def _refuse_orphans(their_relationships: Iterable[Row], removed: list[Row]) -> None:
    in_use = {row[end] for row in their_relationships for end in _ENDS}
    if needed := in_use & {row["concept_id"] for row in removed}:
        raise InputError(
            f"Concept {min(needed)} cannot be removed: concept_relationship has rows about it that omop-gram did not "
            "write. Remove those first. Nothing was changed."
        )
