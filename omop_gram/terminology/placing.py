"""Gives each diagnosis code its ancestors, and says how it got them."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import pandas as pd

from omop_gram.terminology import icd
from omop_gram.terminology.ccs import Ccs, CcsPlace, covering
from omop_gram.terminology.dag import ROOT, Ancestors, Node
from omop_gram.terminology.icd_tree import icd_ancestors

Kind = Literal["ccs", "icd", "snomed"]
Code = tuple[str, str]  # Vocabulary and code.
NOT_PLACED = "not placed"
OWN_ANCESTORS = "its own ancestors"
NEAR = 2  # A farther ancestor, such as "Disease", says too little to lend its CCS category.


class Relative(NamedTuple):
    """In the warehouse's terminology: a code itself, at distance 0, or an ancestor."""

    node: Node
    distance: int
    icd_codes: Sequence[Code]  # That stand for it.


class Hierarchy(NamedTuple):
    ancestors: pd.DataFrame  # The rows of `code_ancestor`.
    placements: dict[Code, str]


def place_codes(
    codes: Sequence[Code], kind: Kind, ccs: Ccs, relatives_of: Callable[[list[Code]], Mapping[Code, list[Relative]]]
) -> Hierarchy:
    """A code that cannot be placed gets no ancestors, not even the root."""
    placed = {code: found for code in codes if (found := _directly(code, kind, ccs))}
    for code, relatives in relatives_of([code for code in codes if code not in placed]).items():
        if found := _through(relatives, ccs if kind == "ccs" else None):
            placed[code] = found
    rows = [
        (*code, node.id, node.name, distance, node.kind)
        for code, (ancestors, _) in sorted(placed.items())
        for node, distance in sorted(ancestors.items(), key=lambda item: (item[1], item[0]))
    ]
    frame = pd.DataFrame(rows, columns=["vocabulary_id", "code", "ancestor", "ancestor_name", "distance", "kind"])
    return Hierarchy(frame, {code: placed[code][1] if code in placed else NOT_PLACED for code in codes})


def _directly(code: Code, kind: Kind, ccs: Ccs) -> tuple[Ancestors, str] | None:
    if code[0] not in icd.REVISIONS or kind == "snomed":
        return None
    if kind == "icd":
        return (ancestors, "ICD's own tree") if (ancestors := icd_ancestors(*code)) else None
    placement = ccs.place(*code)
    return (ccs.dag.ancestors(place.node for place in placement.places), placement.how) if placement else None


def _through(relatives: list[Relative], ccs: Ccs | None) -> tuple[Ancestors, str] | None:
    own = {relative.node: relative.distance for relative in relatives if relative.distance}
    for distance in range(NEAR + 1):
        icd_codes = (code for relative in relatives if relative.distance == distance for code in relative.icd_codes)
        if ccs and (places := _agreed_places(icd_codes, ccs)):
            above = ccs.dag.ancestors(place.node for place in places)
            if not distance:
                return above, "CCS, by the ICD codes mapped to it"
            return _rooted(own | {node: far + distance for node, far in above.items()}), "CCS, by a near ancestor"
    return (_rooted(own), OWN_ANCESTORS) if own else None


def _agreed_places(codes: Iterable[Code], ccs: Ccs) -> list[CcsPlace]:
    """The categories that at least half as many of the codes have as the commonest one."""
    places = [place for code in codes if (placement := ccs.place(*code)) for place in placement.places]
    votes = Counter(place.category for place in places)
    return covering(place for place in places if 2 * votes[place.category] >= max(votes.values()))


def _rooted(ancestors: Ancestors) -> Ancestors:
    return ancestors | {ROOT: 1 + max(distance for node, distance in ancestors.items() if node != ROOT)}
