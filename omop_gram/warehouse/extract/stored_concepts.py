"""Which of a lab code's results the concepts that the warehouse stores leave without a valid LOINC code."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from omop_gram.labs.review.decisions import Target
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.terminology import LOCAL_IDS
from omop_gram.warehouse.writeback.targets import Concept, TargetConcepts


class Shortfall(NamedTuple):
    """Empty for a code whose results have no concept at all, or all have a good one."""

    n_missing: int = 0  # Results without a concept, beside others that have one.
    n_misfiled: int = 0  # Results whose concept is deprecated, local or not LOINC's.
    expected_loinc: str = ""  # That of the other results, or else the one that the vocabulary points to.
    shortfall: str = ""  # The same in words.


def shortfalls(warehouse: Warehouse, labs: pd.DataFrame) -> pd.DataFrame:
    """One `Shortfall` for each row of `lab_aggregate`."""
    stored = [dict(_stored(lab)) for lab in labs.itertuples()]
    vocabulary = TargetConcepts(warehouse, {target for of_code in stored for target in of_code})
    found = [
        _shortfall(of_code, n_unmapped, vocabulary) if of_code else Shortfall()
        for of_code, n_unmapped in zip(stored, labs.n_unmapped.fillna(0).tolist(), strict=True)
    ]
    return pd.DataFrame(found, labs.index, list(Shortfall._fields))


def _stored(lab: Any) -> Iterator[tuple[Target, int]]:
    """The commonest first. i2b2 stores no concepts, but files a whole code below a LOINC term."""
    if lab.concept_ids is not None and len(lab.concept_ids):
        yield from ((Target(int(it)), int(n)) for it, n in zip(lab.concept_ids, lab.concept_counts, strict=True))
    elif pd.notna(lab.loinc) and lab.loinc:
        yield Target(0, lab.loinc), lab.n_rows


def _shortfall(stored: dict[Target, int], n_missing: int, vocabulary: TargetConcepts) -> Shortfall:
    good, pointed_to, parts, n_misfiled = [], [], [], 0
    for target, n_rows in stored.items():
        concept = vocabulary.find(target)
        named = f"{concept.vocabulary_id} {concept.concept_code} ({concept.concept_name})" if concept else target
        if fault := _fault(target, concept):
            n_misfiled += n_rows
            pointed_to += [it.target.loinc for it in vocabulary.suggestions(concept.target)] if concept else []
        else:
            good.append(concept.target.loinc if concept else "")
        parts.append(f"{n_rows:,} mapped to {named}{fault and f', which is {fault}'}")
    if not n_missing and not n_misfiled:
        return Shortfall()
    words = ", and ".join(parts + [f"{n_missing:,} without a concept"] * bool(n_missing))
    return Shortfall(n_missing, n_misfiled, next(filter(None, good + pointed_to), ""), f"Results now: {words}")


def _fault(target: Target, concept: Concept | None) -> str:
    """A concept that a partial vocabulary lacks may well be a good one."""
    if target.concept_id in LOCAL_IDS and not (concept and concept.target.loinc):
        return "local"
    if not concept:
        return ""
    if (concept.invalid_reason or "").strip():
        return "deprecated"
    return "not LOINC" if not concept.target.loinc else "not standard" if concept.standard_concept != "S" else ""
