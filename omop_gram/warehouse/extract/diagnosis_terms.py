"""Reads each distinct way of recording a diagnosis as an ICD or SNOMED code, or says why it is none."""

from typing import NamedTuple

import pandas as pd

from omop_gram.terminology import icd
from omop_gram.terminology.icd_marks import Marked
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.extract import doubts

# `status` and its concept are a condition's status or an observation's qualifier; in i2b2, what the modifiers say.
TERM_KEY = [
    "source_table",
    "source_value",
    "status",
    "source_concept_id",
    "concept_id",
    "status_concept_id",
    "value_concept_id",
]
NOT_A_DIAGNOSIS = "not a diagnosis"


class TermReading(NamedTuple):
    """A code that both revisions have has no vocabulary yet, and its ICD-9 spelling in `code`."""

    vocabulary_id: str | None = None
    code: str | None = None
    code_if_icd10: str | None = None
    reason: str | None = None


def read_terms(warehouse: Warehouse, terms: pd.DataFrame) -> pd.DataFrame:
    """One row for each term and code. The second code of a pair has the `place` 1."""
    found = warehouse.layout.read_terms(terms)
    readings = [reading for of_term in found for reading in of_term]
    # Where every other code is of one revision, so are the doubtful ones.
    revisions = {reading.vocabulary_id for reading in readings} & set(icd.REVISIONS)
    if len(revisions) == 1:
        only = revisions.pop()
        readings = [
            TermReading(only, r.code if only == icd.ICD9 else r.code_if_icd10, None, r.reason) if r.code_if_icd10 else r
            for r in readings
        ]
    repeated = terms.loc[terms.index.repeat([len(of_term) for of_term in found])].reset_index(drop=True)
    repeated["place"] = [place for of_term in found for place in range(len(of_term))]
    return repeated.join(pd.DataFrame(readings, repeated.index, list(TermReading._fields), dtype=object))


def doubted(readings: list[TermReading], reasons: list[str | None]) -> list[TermReading]:
    """Leaves each code out for the first of the reasons that is not its own meaning."""
    if not any(reasons):
        return readings

    def judged(reading: TermReading) -> TermReading:
        meant = doubts.meant_by(reading.vocabulary_id or icd.ICD9, reading.code or "")
        return reading._replace(reason=next((r for r in (reading.reason, *reasons) if r and r not in meant), None))

    return list(map(judged, readings))


def in_revision(revision: str, marked: list[Marked]) -> list[TermReading]:
    return all_or_none([TermReading(revision, icd.read(revision, each.code)) for each in marked], marked)


def all_or_none(readings: list[TermReading], marked: list[Marked]) -> list[TermReading]:
    if not all(reading.code for reading in readings):
        return []
    pairs = zip(readings, marked, strict=True)
    return [reading._replace(reason=doubts.BY_LETTER.get(each.certainty)) for reading, each in pairs]
