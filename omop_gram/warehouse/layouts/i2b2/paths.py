"""Reads i2b2's concept codes, and finds what lies above them on their paths."""

from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from omop_gram.settings import Settings, prefixes
from omop_gram.terminology import icd, icd_marks
from omop_gram.terminology.dag import Node, node_id
from omop_gram.terminology.placing import Code, Relative
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.schemas import columns
from omop_gram.warehouse.terminology import look_up

_PATH = columns(text="code path name")


def concept_paths(warehouse: Warehouse, codes: Iterable[str]) -> pd.DataFrame:
    return look_up(warehouse, "i2b2/concept_path", _PATH, codes)


def concepts_above(warehouse: Warehouse, codes: Iterable[str]) -> pd.DataFrame:
    """Each folder on i2b2 concept codes' paths, nearest first: `below`, `distance`, `path`, `code`, `name`."""
    rows = [
        (code, len(steps) - depth, "\\".join(steps[:depth]) + "\\", steps[depth - 1])
        for code, path, _ in concept_paths(warehouse, codes).dropna(subset="path").to_numpy().tolist()
        for steps in [path.rstrip("\\").split("\\")]
        for depth in range(2, len(steps))
    ]
    above = pd.DataFrame(rows, columns=["below", "distance", "path", "step"]).astype({"path": str})
    above = above.merge(look_up(warehouse, "i2b2/concept_at_path", _PATH, above.path), how="left", on="path")
    above = above.assign(code=above.code.fillna(""), name=above.name.fillna(above.step))
    return above.sort_values(["distance", "path"])[["below", "distance", "path", "code", "name"]]


def vocabulary_by_prefix(settings: Settings) -> dict[str, str]:
    listed = {
        icd.ICD9: settings.icd9_prefixes,
        icd.ICD10: settings.icd10_prefixes,
        icd.SNOMED: settings.snomed_prefixes,
    }
    return {prefix: vocabulary for vocabulary, names in listed.items() for prefix in prefixes(names)}


def split_prefix(concept_cd: str) -> tuple[str, str]:
    prefix, colon, rest = concept_cd.partition(":")
    return (prefix, rest) if colon else ("", concept_cd)


def read_concept_cd(concept_cd: str, vocabularies: dict[str, str]) -> Code | None:
    """The diagnosis that an i2b2 concept code names."""
    prefix, text = split_prefix(concept_cd)
    vocabulary = vocabularies.get(prefix.strip().upper())
    if vocabulary in icd.REVISIONS:
        code = None if icd.is_procedure(vocabulary, text) else icd.read(vocabulary, icd_marks.unmarked(text)[0].code)
    else:
        code = text.strip()
    return (vocabulary, code) if vocabulary and code else None


def relatives(warehouse: Warehouse, codes: list[Code]) -> dict[Code, list[Relative]]:
    vocabularies = vocabulary_by_prefix(warehouse.settings)
    spelled = {
        f"{spelling}:{form}": code
        for code in codes
        for prefix, vocabulary in vocabularies.items()
        if vocabulary == code[0]
        for spelling in (prefix, prefix.lower())
        for form in (code[1], icd.undotted(code[1]))
    }
    found: dict[Code, dict[str, Relative]] = defaultdict(dict)
    for below, distance, path, concept_cd, name in concepts_above(warehouse, spelled).to_numpy().tolist():
        code = read_concept_cd(concept_cd, vocabularies)
        if code != spelled[below]:
            is_icd = code is not None and code[0] in icd.REVISIONS
            node = Node(node_id(*(code or ("i2b2", path))), name, "icd" if is_icd else "snomed")
            found[spelled[below]].setdefault(node.id, Relative(node, distance, [code] if code and is_icd else []))
    return {code: list(by_id.values()) for code, by_id in found.items()}
