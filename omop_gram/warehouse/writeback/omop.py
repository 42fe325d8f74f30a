"""The rows that the ledger asks of OMOP's vocabulary tables."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from functools import partial
from typing import NamedTuple

from omop_gram.errors import InputError
from omop_gram.labs.decisions import Key, Standing
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.ledger import Ledger
from omop_gram.warehouse.writeback import local_concepts
from omop_gram.warehouse.writeback.changes import OUR_NAME, Change, Row, difference, find
from omop_gram.warehouse.writeback.targets import Concept, Vocabulary

NAME_LENGTH = 255
# An ETL may compare these with a result's date, so a mapping holds from the start of time, as in Usagi's exports.
VALID = {"valid_start_date": date(1970, 1, 1), "valid_end_date": date(2099, 12, 31), "invalid_reason": None}
VOCABULARY_ROW = {
    "vocabulary_id": OUR_NAME,
    "vocabulary_name": "Local laboratory codes, mapped with omop-gram",
    "vocabulary_reference": "omop-gram",
    "vocabulary_version": "1",
    "vocabulary_concept_id": 0,
}
_ENDS = ("concept_id_1", "concept_id_2")


class Link(NamedTuple):
    concept: Row
    target: Concept
    validity: Row


def changes(
    warehouse: Warehouse, ledger: Ledger, vocabulary: Vocabulary, ids_in_use: set[int], first_id: int
) -> tuple[Ledger, list[Change]]:
    """The ledger with the ids that it lacked, and the changes in the order that foreign keys let rows be added."""
    lowest_id = min([first_id, *(local_id for _, local_id in ledger.local_ids)])

    def local_rows(table: str, *id_columns: str) -> list[Row]:
        warehouse.require(table, *id_columns)
        ids = {"id_columns": id_columns, "lowest": lowest_id, "highest": local_concepts.LOCAL_IDS[-1]}
        return find(warehouse, table, "omop/writeback/local_rows", **ids)

    concepts, relationships = local_rows("concept", "concept_id"), local_rows("concept_relationship", *_ENDS)
    has_source_map = warehouse.has("source_to_concept_map")
    source_map = local_rows("source_to_concept_map", "source_concept_id") if has_source_map else []
    # That table outlives a reload, so it may hold the ids of concepts that are yet to come back.
    promised = {row["source_concept_id"] for row in source_map if row["source_vocabulary_id"] != OUR_NAME}
    ledger = local_concepts.with_ids(ledger, concepts, relationships, ids_in_use | promised, first_id)
    standing, ids = ledger.standing, dict(ledger.local_ids)
    wanted = {
        key: _concept(ids[key], code, standing.last_approved[key].name)
        for key, code in local_concepts.concept_codes(standing, ids).items()
    }
    links = list(_links(standing, wanted, vocabulary))
    theirs, is_ours = local_concepts.theirs_among(concepts, ledger), local_concepts.recogniser(ledger)
    written = _links_ever_written(ledger)
    still_ours = {link for link in written if link[0] not in theirs}

    def our_relationship(row: Row) -> bool:
        pair = row["concept_id_1"], row["concept_id_2"]
        return {"Maps to": pair, "Mapped from": pair[::-1]}.get(row["relationship_id"]) in still_ours

    def our_source_map(row: Row) -> bool:
        link = row["source_concept_id"], row["target_concept_id"]
        return link in written and is_ours(row["source_vocabulary_id"], link[0], row["source_code"])

    compare = partial(difference, warehouse)
    of_concepts = compare(
        "concept",
        ["concept_id"],
        found=concepts,
        wanted=wanted.values(),
        is_ours=lambda row: row["concept_id"] not in theirs,
    )
    of_relationships = compare(
        "concept_relationship",
        [*_ENDS, "relationship_id"],
        found=relationships,
        wanted=_relationships(links),
        is_ours=our_relationship,
    )
    of_other_ledgers = [row for row in theirs.values() if row["vocabulary_id"] == OUR_NAME]
    _refuse_doubles(of_other_ledgers, wanted)
    _refuse_orphans([row for row in relationships if not our_relationship(row)], of_concepts.removed)
    found = [of_concepts, of_relationships]
    if has_source_map:
        found.append(
            compare(
                "source_to_concept_map",
                ["source_vocabulary_id", "source_code", "target_concept_id"],
                found=source_map,
                wanted=map(_source_map_row, links),
                is_ours=our_source_map,
            )
        )
    if warehouse.has("vocabulary"):
        of_vocabulary = compare(
            "vocabulary",
            ["vocabulary_id"],
            found=find(warehouse, "vocabulary", "common/writeback/rows_where", where={"vocabulary_id": OUR_NAME}),
            wanted=[VOCABULARY_ROW] if wanted else [],
            is_ours=lambda row: bool(ids) and not of_other_ledgers and VOCABULARY_ROW.items() <= row.items(),
        )
        found.insert(0, of_vocabulary)
    return ledger, found


def _links_ever_written(ledger: Ledger) -> set[tuple[int, int]]:
    ids = defaultdict(list)
    for key, local_id in ledger.local_ids:
        ids[key].append(local_id)
    return {(local_id, it.target.concept_id) for it in ledger.approvals for local_id in ids[it.key]}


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


def _links(standing: Standing, concepts: dict[Key, Row], vocabulary: Vocabulary) -> Iterator[Link]:
    for key, retired in standing.retired.items():
        for target, (day, replaced) in retired.items():
            # A row cannot point at a concept that a reload took away.
            if (concept := vocabulary.by_id.get(target.concept_id)) and concept.target == target:
                ended = VALID | {"valid_end_date": day, "invalid_reason": "U" if replaced else "D"}
                yield Link(concepts[key], concept, ended)
    for key, decision in standing.approved.items():
        yield Link(concepts[key], vocabulary.by_id[decision.target.concept_id], VALID)


def _relationships(links: list[Link]) -> Iterator[Row]:
    for concept, target, validity in links:
        local, standard = concept["concept_id"], target.concept_id
        yield {"concept_id_1": local, "concept_id_2": standard, "relationship_id": "Maps to"} | validity
        yield {"concept_id_1": standard, "concept_id_2": local, "relationship_id": "Mapped from"} | validity


def _source_map_row(link: Link) -> Row:
    return {
        "source_code": link.concept["concept_code"],
        "source_concept_id": link.concept["concept_id"],
        "source_vocabulary_id": OUR_NAME,
        "source_code_description": link.concept["concept_name"],
        "target_concept_id": link.target.concept_id,
        "target_vocabulary_id": link.target.vocabulary_id,
    } | link.validity


def _refuse_doubles(others: list[Row], concepts: dict[Key, Row]) -> None:
    if doubled := {row["concept_code"] for row in others} & {row["concept_code"] for row in concepts.values()}:
        raise InputError(
            f"The vocabulary {OUR_NAME} already has the code {min(doubled)!r}, which this ledger did not write. "
            "Use the --results-schema and --results-dsn of the run that did. Nothing was changed."
        )


def _refuse_orphans(their_relationships: list[Row], removed: list[Row]) -> None:
    in_use = {row[end] for row in their_relationships for end in _ENDS}
    if needed := in_use & {row["concept_id"] for row in removed}:
        raise InputError(
            f"Concept {min(needed)} cannot be removed: concept_relationship has rows about it that omop-gram did not "
            "write. Remove those first. Nothing was changed."
        )
