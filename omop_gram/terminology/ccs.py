"""The Clinical Classifications Software as one graph, in which ICD-9-CM and ICD-10-CM codes share categories."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import pandas as pd

from omop_gram.terminology import icd, packaged
from omop_gram.terminology.ahrq import SEPARATOR
from omop_gram.terminology.dag import Dag, Node

# Each chapter's name and its single-level categories, as AHRQ's multi-level CCS groups them.
CHAPTERS = [
    ("Infectious and parasitic diseases", range(1, 11)),
    ("Neoplasms", range(11, 48)),
    ("Endocrine; nutritional; and metabolic diseases and immunity disorders", range(48, 59)),
    ("Diseases of the blood and blood-forming organs", range(59, 65)),
    ("Mental illness", range(650, 671)),
    ("Diseases of the nervous system and sense organs", range(76, 96)),
    ("Diseases of the circulatory system", range(96, 122)),
    ("Diseases of the respiratory system", range(122, 135)),
    ("Diseases of the digestive system", range(135, 156)),
    ("Diseases of the genitourinary system", range(156, 176)),
    ("Complications of pregnancy; childbirth; and the puerperium", range(176, 197)),
    ("Diseases of the skin and subcutaneous tissue", range(197, 201)),
    ("Diseases of the musculoskeletal system and connective tissue", range(201, 213)),
    ("Congenital anomalies", range(213, 218)),
    ("Certain conditions originating in the perinatal period", range(218, 225)),
    ("Injury and poisoning", range(225, 245)),
    ("Symptoms; signs; and ill-defined conditions and factors influencing health status", range(245, 259)),
    ("Residual codes; unclassified; all E codes", (259, *range(2601, 2622))),
]
# The categories of ICD-10-CM codes for which ICD-9-CM has no equivalent.
_WITHOUT_EQUIVALENT = {
    # As AHRQ places most of them. ICD-9-CM puts a poisoning's intent in a second code.
    r"T(3[6-9]|[45]\d|6[0-5])..2": "662",
    r"T(3[6-9]|4\d|50)..5": "2617",
    r"T(3[6-9]|4\d|50)..6": "244",
    "M04": "57",
    "Y90": "2620",
    "Z29": "10",
    "Z3A": "259",
    # Our choice, for codes that AHRQ's last CCS lacks.
    "I1A": "98",
    "J4A": "127",
    "U070": "133",
    "U07[12]|U099": "7",
    "W44": "2618",
    "Z05": "256",
    "Z58": "255",
}


class CcsPlace(NamedTuple):
    category: str
    node: str  # The category, or a finer level below it.


class Placement(NamedTuple):
    places: list[CcsPlace]
    how: str


class Ccs:
    """`ahrq` comes from `read_ahrq`. What it leaves open, possibly all, comes from the packaged lists."""

    def __init__(self, ahrq: pd.DataFrame) -> None:
        self.dag = Dag()
        self._given: dict[str, dict[str, CcsPlace]] = {revision: {} for revision in icd.REVISIONS}
        self._listed: dict[str, tuple[dict[str, CcsPlace], list[str]]] = {}
        self._names = {category: name for category, (name, _) in packaged.ccs_categories().items()}
        self._add_levels(ahrq)
        for category in self._names:
            if _category_id(category) not in self.dag:
                self.dag.add_path([*_chapter_of(category), self._category(category)])

    def place(self, revision: str, code: str) -> Placement | None:
        if revision not in self._listed:
            merged = {code: _whole(category) for code, category in _default(revision).items()} | self._given[revision]
            self._listed[revision] = merged, sorted(merged)
        places, codes = self._listed[revision]
        code = icd.undotted(code)
        if revision == icd.ICD10 and code not in self._given[revision]:
            for pattern, category in _WITHOUT_EQUIVALENT.items():
                if re.match(pattern, code):
                    return Placement([_whole(category)], "CCS, as listed")
        if code in places:
            return Placement([places[code]], "CCS, as listed")
        if below := icd.starting_with(codes, code):
            return Placement(covering(places[child] for child in below), "CCS, by the codes below it")
        for length in range(len(code) - 1, icd.category_length(revision, code) - 1, -1):
            if siblings := icd.starting_with(codes, code[:length]):
                return Placement([_whole(_commonest(places, siblings))], "CCS, by neighbouring codes")
        if revision == icd.ICD10 and (peers := [peer for peer in _ccsr_peers(code) if peer in places]):
            return Placement([_whole(_commonest(places, peers))], "CCS, by neighbouring codes")
        return None

    def _add_levels(self, ahrq: pd.DataFrame) -> None:
        known: dict[tuple[str, str], CcsPlace] = {}
        for revision, code, category, name, levels, level_names in ahrq.astype(object).fillna("").to_numpy().tolist():
            category = category or _default(revision).get(code) or _category_in(level_names)
            if not category:
                continue
            self._names.setdefault(category, name or f"CCS {category}")
            if (category, levels) not in known:
                path = self._path(category, levels, level_names) if levels else []
                self.dag.add_path(path)
                known[category, levels] = CcsPlace(category, path[-1].id) if path else _whole(category)
            self._given[revision][code] = known[category, levels]

    def _path(self, category: str, levels: str, names: str) -> list[Node]:
        """A level labelled like `Asthma [128.]` is that single-level category, which both revisions then share."""
        path = [
            self._category(category) if "." in level and _category_in(name) == category else _level(level, name)
            for level, name in zip(levels.split(SEPARATOR), names.split(SEPARATOR), strict=True)
            if level
        ]
        return list(dict.fromkeys([*path, self._category(category)]))

    def _category(self, category: str) -> Node:
        return Node(_category_id(category), self._names[category], "ccs_category")


def covering(places: Iterable[CcsPlace]) -> list[CcsPlace]:
    """For each category among the places, the finest node that holds all of its own."""
    nodes = defaultdict(set)
    for place in places:
        nodes[place.category].add(place)
    return [found.pop() if len(found) == 1 else _whole(category) for category, found in sorted(nodes.items())]


@cache
def _default(revision: str) -> dict[str, str]:
    """Each code's category without AHRQ's files. ICD-10-CM gets there through its ICD-9-CM equivalents."""
    if revision == icd.ICD9:
        return {code: category for category, (_, codes) in packaged.ccs_categories().items() for code in codes}
    gem = packaged.icd10_to_icd9()
    votes = gem.assign(category=gem.icd9cm.map(_default(icd.ICD9))).value_counts(["icd10cm", "category"], sort=False)
    ranked = votes.reset_index().sort_values(["count", "category"], ascending=[True, False])
    found: dict[str, str] = dict(zip(ranked.icd10cm.tolist(), ranked.category.tolist(), strict=True))
    # The mappings send an injury's later encounters to "aftercare", but CCS keeps them with the injury.
    return {code: found.get(code[:6] + "A", found[code]) if len(code) == 7 else found[code] for code in found}


def _ccsr_peers(code: str) -> list[str]:
    """The codes that CCSR, which is still revised, groups with a code too new for CCS."""
    groups = packaged.icd10_ccsr()
    return [peer for peer, group in groups.items() if group == groups[code]] if code in groups else []


def _commonest(places: dict[str, CcsPlace], codes: Sequence[str]) -> str:
    return Counter(places[code].category for code in codes).most_common(1)[0][0]


def _category_in(label: str) -> str | None:
    found = re.search(r"\[(\d+)\.?\]", label)
    return found[1] if found else None


def _category_id(category: str) -> str:
    return f"CCS:{category}"


def _whole(category: str) -> CcsPlace:
    return CcsPlace(category, _category_id(category))


def _level(level: str, name: str) -> Node:
    return Node(f"CCS-level:{level}", re.sub(r" *\[.*\]", "", name), "ccs_group" if "." in level else "ccs_chapter")


def _chapter_of(category: str) -> list[Node]:
    return [_level(str(number), name) for number, (name, held) in enumerate(CHAPTERS, 1) if int(category) in held]
