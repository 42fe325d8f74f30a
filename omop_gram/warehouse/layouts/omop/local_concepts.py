"""The id and code of each local concept. A key keeps its id through undo and reload, and no id is used twice."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import count

from omop_gram.errors import InputError
from omop_gram.labs.review.decisions import Key, Standing
from omop_gram.warehouse.terminology import LOCAL_IDS
from omop_gram.warehouse.writeback.changes import OUR_NAME, Row
from omop_gram.warehouse.writeback.ledger import Ledger

log = logging.getLogger(__name__)

FIRST_ID = 2_100_000_001  # Sites number their own concepts from the start of LOCAL_IDS.
CODE_LENGTH = 50


def recogniser(ledger: Ledger) -> Callable[[int, str], bool]:
    """Tells our concepts by id and code. During a reload, even another ledger can take an id."""
    keys = defaultdict(list)
    for key, local_id in ledger.local_ids:
        keys[local_id].append(key)

    def is_ours(local_id: int, code: str) -> bool:
        return any(code == key.code or code in _possible_codes(key, local_id) for key in keys.get(local_id, ()))

    return is_ours


def theirs_among(concepts: list[Row], ledger: Ledger) -> dict[int, Row]:
    is_ours = recogniser(ledger)
    return {
        it["concept_id"]: it
        for it in concepts
        if it["vocabulary_id"] != OUR_NAME or not is_ours(it["concept_id"], it["concept_code"])
    }


def with_ids(ledger: Ledger, concepts: list[Row], links: list[Row], in_use: set[int], first_id: int) -> Ledger:
    """Gives an id to each approved key that has none, or whose id was taken. `in_use` are those in other tables."""
    if first_id not in LOCAL_IDS:
        raise InputError(f"--first-id must lie between {LOCAL_IDS[0]:,} and {LOCAL_IDS[-1]:,}.")
    ids, present = ledger.ids, {row["concept_id"] for row in concepts}
    theirs = theirs_among(concepts, ledger)
    needed = [it for key, it in ledger.standing.last_approved.items() if key not in ids or ids[key] in theirs]
    spent = {local_id for _, local_id in ledger.local_ids}
    taken = spent | present | in_use | {row[end] for row in links for end in ("concept_id_1", "concept_id_2")}
    free = (local_id for local_id in count(first_id) if local_id not in taken)

    # The very same mapping may be there already, from a ledger that was lost or from a dry run's script.
    unclaimed = defaultdict(list)
    for row in sorted(concepts, key=lambda row: row["concept_id"]):
        if row["vocabulary_id"] == OUR_NAME and row["concept_id"] not in spent:
            unclaimed[row["concept_code"].replace(f"|{row['concept_id']}", "|0")].append(row["concept_id"])
    targets = defaultdict(set)
    for row in links:
        if row["relationship_id"] == "Maps to" and not row["invalid_reason"]:
            targets[row["concept_id_1"]].add(row["concept_id_2"])

    def adopted(key: Key, target_id: int) -> int | None:
        for code in _possible_codes(key, 0) if unclaimed else ():
            for local_id in unclaimed.get(code, ()):
                if targets[local_id] <= {target_id}:
                    unclaimed[code].remove(local_id)
                    return local_id
        return None

    given = tuple((it.key, adopted(it.key, it.target.concept_id) or next(free)) for it in needed)
    if any(local_id not in LOCAL_IDS for _, local_id in given):
        raise InputError(f"Too few concept ids are free from {first_id:,} up. Give a lower --first-id.")
    if moved := [(key, ids[key], local_id) for key, local_id in given if key in ids]:
        log.warning(
            "Other concepts have taken the ids of %d local code(s), which get new ones: %s goes from %d to %d.",
            *(len(moved), *moved[0]),
        )
    return ledger.plus(local_ids=given)


def concept_codes(standing: Standing, ids: dict[Key, int]) -> dict[Key, str]:
    """An ETL looks a result up by its code alone, so only a target that suits every unit gets the bare code."""
    siblings = Counter(key.every_unit() for key in standing.last_approved)
    sources = Counter(key.code for key in siblings)
    bare = {decision.key for decision in standing.mapped_whole().values()}
    for key, decision in standing.last_approved.items():  # Retiring a code's only mapping does not rename it.
        is_retired = siblings[key.every_unit()] == 1 and not standing.mapping(key)
        if is_retired and (key.unit is None or {*decision.units_in_use} <= {"", key.unit}):
            bare.add(key)
    codes: dict[Key, str] = {}
    used: set[str] = set()
    for key in sorted(standing.last_approved, key=lambda key: (key not in bare, ids[key])):
        forms = _forms(key, ids[key], with_source=sources[key.code] > 1)[key not in bare :]
        codes[key] = next(form for form in forms if form not in used and len(form) <= CODE_LENGTH)
        used.add(codes[key])
    return codes


def numbered(code: str, local_id: int) -> str:
    """The form that always fits, and that no other concept has."""
    return f"{code[: CODE_LENGTH - 11]}|{local_id}"


def _forms(key: Key, local_id: int, *, with_source: bool) -> list[str]:
    code = f"{key.source}:{key.code}" if key.source and with_source else key.code
    return [code, f"{code}|{'*' if key.unit is None else key.unit}", numbered(code, local_id)]


def _possible_codes(key: Key, local_id: int) -> list[str]:
    return [*_forms(key, local_id, with_source=True), *_forms(key, local_id, with_source=False)]
