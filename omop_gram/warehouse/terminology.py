"""Looks codes up in the warehouse's own terminology: OMOP's vocabulary tables, or i2b2's concept paths."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from omop_gram.settings import Settings, prefixes
from omop_gram.terminology import icd, icd_marks
from omop_gram.terminology.dag import Node, node_id
from omop_gram.terminology.placing import NEAR, Code, Relative
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.schemas import columns

VALUES_A_QUERY = 20_000

_CONCEPT = columns(integer="concept_id", text="vocabulary_id concept_code concept_name")
_PATH = columns(text="code path name")
_RELATIVE = columns(text="code relative_vocabulary relative_code relative_name", integer="concept_id distance")
_BELOW = columns(integer="concept_id ancestor_id")
_MAPPED_ICD = columns(integer="concept_id n_targets", text="icd_vocabulary icd_code")


def look_up(warehouse: Warehouse, template: str, schema: pa.Schema, values: Iterable[Any], **more: Any) -> pd.DataFrame:
    """Runs a template on `values` as literals, since an account that may only SELECT cannot stage them."""
    listed = sorted(set(values))
    parts = [
        warehouse.query(template, schema, values=listed[start : start + VALUES_A_QUERY], **more)
        for start in range(0, len(listed), VALUES_A_QUERY)
    ]
    return (
        pa.concat_tables([schema.empty_table(), *parts]).sort_by([(n, "ascending") for n in schema.names]).to_pandas()
    )


def concepts(warehouse: Warehouse, ids: Iterable[int]) -> pd.DataFrame:
    """Indexed by id. Concept 0 stands for none, and is never returned."""
    found = look_up(warehouse, "omop/concept_by_id", _CONCEPT, set(ids) - {0})
    return found.drop_duplicates("concept_id").set_index("concept_id")


def classified(warehouse: Warehouse, ids: Iterable[int], classes: Mapping[int, str]) -> dict[int, str]:
    """`classes`, and for each other concept the class of the first in it that is its ancestor."""
    below = look_up(warehouse, "omop/concept_below", _BELOW, set(ids) - {0, *classes}, ancestors=list(classes))
    inherited = {
        concept_id: name
        for ancestor, name in reversed(list(classes.items()))
        for concept_id in below.concept_id[below.ancestor_id == ancestor].tolist()
    }
    return inherited | dict(classes)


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
    return (_path_relatives if warehouse.layout == "i2b2" else _vocabulary_relatives)(warehouse, codes)


def _vocabulary_relatives(warehouse: Warehouse, codes: list[Code]) -> dict[Code, list[Relative]]:
    found = defaultdict(list)
    for vocabulary in sorted({vocabulary for vocabulary, _ in codes}):
        asked = [code for its_vocabulary, code in codes if its_vocabulary == vocabulary]
        rows = look_up(warehouse, "omop/code_relative", _RELATIVE, asked, vocabulary=vocabulary)
        mapped = _mapped_icd(warehouse, rows.concept_id[rows.distance <= NEAR].tolist())
        for code, its_vocabulary, its_code, name, concept_id, distance in rows.fillna("").to_numpy().tolist():
            key = node_id(its_vocabulary or "OMOP", its_code or str(concept_id))
            found[vocabulary, code].append(Relative(Node(key, name or key, "snomed"), distance, mapped[concept_id]))
    return found


def _mapped_icd(warehouse: Warehouse, ids: list[int]) -> dict[int, list[Code]]:
    rows = look_up(warehouse, "omop/mapped_icd", _MAPPED_ICD, ids)
    # A combination code, such as hypertension with heart failure, misleads where a plainer one exists.
    rows = rows[rows.n_targets == rows.groupby("concept_id").n_targets.transform("min")]
    mapped = defaultdict(list)
    for concept_id, _, vocabulary, code in rows.to_numpy().tolist():
        mapped[concept_id].append((vocabulary, code))
    return mapped


def _path_relatives(warehouse: Warehouse, codes: list[Code]) -> dict[Code, list[Relative]]:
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
