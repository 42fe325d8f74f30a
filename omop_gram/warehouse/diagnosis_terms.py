"""Reads each distinct way of recording a diagnosis as an ICD or SNOMED code, or says why it is none."""

import re
from typing import NamedTuple

import pandas as pd

from omop_gram.hierarchy import icd
from omop_gram.hierarchy.placing import Code
from omop_gram.warehouse import terminology
from omop_gram.warehouse.connection import Warehouse

FIRST_LOCAL_CONCEPT = 2_000_000_000
NOT_A_DIAGNOSIS = "not a diagnosis"
_HCPCS = re.compile(r"E[0-7]\d{3}|V(2[0-7]|5[0-3])\d\d")  # Equipment, lenses and hearing aids.


class Reading(NamedTuple):
    """A code that both revisions have has no vocabulary yet, and its ICD-9 spelling in `code`."""

    vocabulary_id: str | None = None
    code: str | None = None
    code_if_icd10: str | None = None
    reason: str | None = None


def read_terms(warehouse: Warehouse, terms: pd.DataFrame) -> pd.DataFrame:
    readings = (_read_i2b2 if warehouse.layout == "i2b2" else _read_omop)(warehouse, terms)
    # Where every other code is of one revision, so are the doubtful ones.
    revisions = {reading.vocabulary_id for reading in readings} & set(icd.REVISIONS)
    if len(revisions) == 1:
        only = revisions.pop()
        readings = [
            Reading(only, r.code if only == icd.ICD9 else r.code_if_icd10) if r.code_if_icd10 else r for r in readings
        ]
    return terms.join(pd.DataFrame(readings, terms.index, list(Reading._fields), dtype=object))


def _read_omop(warehouse: Warehouse, terms: pd.DataFrame) -> list[Reading]:
    found = terminology.concepts(warehouse, [*terms.source_concept_id.tolist(), *terms.concept_id.tolist()])
    codes = {concept_id: (vocabulary, code) for concept_id, vocabulary, code, _ in found.itertuples()}
    numbers_are_icd = _numbers_are_icd(terms.source_value[terms.source_table == "condition_occurrence"])
    procedures = _icd_among_procedures(terms.source_value[terms.source_table == "procedure_occurrence"])
    readings = []
    for table, text, source_id, concept_id, _ in terms.to_numpy().tolist():
        source, standard = codes.get(source_id), codes.get(concept_id)
        if source and source[0] in icd.REVISION_OF and (code := icd.read(icd.REVISION_OF[source[0]], source[1])):
            readings.append(Reading(icd.REVISION_OF[source[0]], code))
        elif table != "condition_occurrence":
            foreign = source or _HCPCS.fullmatch(text) or (table == "procedure_occurrence" and text not in procedures)
            readings.append((None if foreign else _as_icd(text, listed=True)) or Reading(reason=NOT_A_DIAGNOSIS))
        else:
            snomed = next((code for code in (standard, source) if code and code[0] == icd.SNOMED), None)
            is_local = source_id >= FIRST_LOCAL_CONCEPT
            # Another vocabulary's code, or a local number, may look like ICD by chance.
            foreign = (source and not is_local) or (text.isdigit() and ((snomed and is_local) or not numbers_are_icd))
            by_text = None if foreign else _as_icd(text, listed=bool(snomed) and "." not in text)
            readings.append(by_text or _by_concept(snomed, standard, concept_id))
    return readings


def _as_icd(text: str, *, listed: bool) -> Reading | None:
    found = {
        revision: code for revision, code in icd.readings(text).items() if not listed or icd.is_listed(revision, code)
    }
    if len(found) == 2:
        return Reading(None, found[icd.ICD9], found[icd.ICD10])
    return Reading(*found.popitem()) if found else None


def _by_concept(snomed: Code | None, standard: Code | None, concept_id: int) -> Reading:
    if snomed:
        return Reading(*snomed)
    if standard:
        return Reading(reason=f"no ICD code, and its concept is in {standard[0]}")
    return Reading(
        reason="no ICD code, and " + ("its concept is not in the vocabulary" if concept_id else "no concept")
    )


def _numbers_are_icd(texts: pd.Series) -> bool:
    numbers = {text for text in texts.tolist() if text.isdigit() and 3 <= len(text) <= 5}
    return len(numbers) < 20 or sum(icd.is_listed(icd.ICD9, number) for number in numbers) >= 0.8 * len(numbers)


def _icd_among_procedures(texts: pd.Series) -> set[str]:
    """ETLs send only the V and Z chapters there. Where most dotted codes are others, all are OPCS or the like."""
    dotted = texts[texts.str.match(r"[A-Z]\d\d\.")]
    return set() if dotted.str.match("[^VZ]").mean() > 0.5 else set(texts[texts.str.match("[VZ]")])


def _read_i2b2(warehouse: Warehouse, terms: pd.DataFrame) -> list[Reading]:
    vocabularies = terminology.vocabulary_by_prefix(warehouse.settings)
    parts = {text: terminology.split_prefix(text) for text in terms.source_value.tolist()}
    local = [text for text, (prefix, _) in parts.items() if prefix.strip().upper() not in vocabularies]
    # A site maps a local code by filing it right below a standard term.
    parents: dict[str, Code] = {}
    above = terminology.concepts_above(warehouse, local)
    for below, concept_cd in above.loc[above.distance == 1, ["below", "code"]].to_numpy().tolist():
        if parent := terminology.read_concept_cd(concept_cd, vocabularies):
            parents.setdefault(below, parent)
    readings = []
    for text in terms.source_value.tolist():
        prefix, rest = parts[text]
        vocabulary = vocabularies.get(prefix.strip().upper())
        if code := terminology.read_concept_cd(text, vocabularies) or parents.get(text):
            readings.append(Reading(*code))
        elif vocabulary is None:
            readings.append(Reading(reason=f"{NOT_A_DIAGNOSIS} prefix: {prefix or '(none)'}"))
        else:
            readings.append(Reading(reason="a procedure" if icd.is_procedure(vocabulary, rest) else "a malformed code"))
    return readings
