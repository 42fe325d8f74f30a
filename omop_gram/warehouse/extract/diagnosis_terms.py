"""Reads each distinct way of recording a diagnosis as an ICD or SNOMED code, or says why it is none."""

import re
from collections import defaultdict
from functools import cache, partial
from typing import NamedTuple

import pandas as pd

from omop_gram.terminology import icd, icd_marks
from omop_gram.terminology.icd_marks import Marked
from omop_gram.terminology.placing import Code
from omop_gram.warehouse import terminology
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
    """One row for each term and code. The second code of a pair has the `place` 1."""
    found = (_read_i2b2 if warehouse.layout == "i2b2" else _read_omop)(warehouse, terms)
    readings = [reading for of_term in found for reading in of_term]
    # Where every other code is of one revision, so are the doubtful ones.
    revisions = {reading.vocabulary_id for reading in readings} & set(icd.REVISIONS)
    if len(revisions) == 1:
        only = revisions.pop()
        readings = [
            Reading(only, r.code if only == icd.ICD9 else r.code_if_icd10, None, r.reason) if r.code_if_icd10 else r
            for r in readings
        ]
    repeated = terms.loc[terms.index.repeat([len(of_term) for of_term in found])].reset_index(drop=True)
    repeated["place"] = [place for of_term in found for place in range(len(of_term))]
    return repeated.join(pd.DataFrame(readings, repeated.index, list(Reading._fields), dtype=object))


def _read_omop(warehouse: Warehouse, terms: pd.DataFrame) -> list[list[Reading]]:
    ids = terms[["source_concept_id", "concept_id", "status_concept_id", "value_concept_id"]].to_numpy().ravel()
    found = terminology.concepts(warehouse, ids.tolist())
    codes = {concept_id: (vocabulary, code) for concept_id, vocabulary, code, _ in found.itertuples()}
    names = defaultdict(str, found.concept_name.dropna().items())
    is_condition = terms.source_table == "condition_occurrence"
    numbers_are_icd = _numbers_are_icd(terms.source_value[is_condition])
    procedures = _icd_among_procedures(terms.source_value[terms.source_table == "procedure_occurrence"])
    in_icd10gm = bool((found.vocabulary_id == "ICD10GM").any())
    german = in_icd10gm or icd_marks.ends_in_certainty(set(terms.source_value[is_condition].tolist()))
    unmarked, in_name = cache(partial(icd_marks.unmarked, german=german)), cache(doubts.in_name)

    @cache
    def read(table: str, text: str, source_id: int, concept_id: int) -> list[Reading]:
        source, standard, marked = codes.get(source_id), codes.get(concept_id), unmarked(text)
        if source and (revision := icd.REVISION_OF.get(source[0])):
            # A source concept names one code of a pair, and lacks the certainty letter.
            spelled = [source[1]] if source[0] == revision else [each.code for each in unmarked(source[1])]
            own = [Marked(code, marked[0].certainty) for code in spelled]
            if readings := _in_revision(revision, marked if len(marked) > 1 else own):
                return readings
        if table != "condition_occurrence":
            foreign = source or _HCPCS.fullmatch(text) or (table == "procedure_occurrence" and text not in procedures)
            return ([] if foreign else _in_either(marked, listed=True)) or [Reading(reason=NOT_A_DIAGNOSIS)]
        snomed = next((code for code in (standard, source) if code and code[0] == icd.SNOMED), None)
        is_local = source_id >= FIRST_LOCAL_CONCEPT
        # Another vocabulary's code, or a local number, may look like ICD by chance.
        foreign = (source and not is_local) or (text.isdigit() and ((snomed and is_local) or not numbers_are_icd))
        by_text = [] if foreign else _in_either(marked, listed=bool(snomed) and "." not in text)
        return by_text or [_by_concept(snomed, standard, concept_id)]

    of_concept = doubts.of_concepts(
        warehouse, terms.concept_id[~is_condition].tolist() + terms.status_concept_id.tolist()
    )
    of_status = {
        table: doubts.in_statuses(texts.tolist(), german=german)
        for table, texts in terms.status.groupby(terms.source_table)
    }

    @cache
    def qualified(table: str, status: str, status_id: int, value_id: int) -> list[str | None]:
        denied = doubts.RULED_OUT if doubts.is_denial(value_id, names[value_id]) else in_name(names[value_id])
        return [of_status[table][status], of_concept.get(status_id), doubts.in_status(names[status_id]), denied]

    readings = []
    for table, text, status, source_id, concept_id, status_id, value_id in terms[TERM_KEY].to_numpy().tolist():
        of_term, reasons = read(table, text, source_id, concept_id), qualified(table, status, status_id, value_id)
        said = of_concept.get(concept_id) or in_name(names[concept_id])
        # An ICD concept's name is the code's own meaning, and so is the concept of a code that is read as SNOMED.
        is_icd = source_id in codes and codes[source_id][0] in icd.REVISION_OF
        meant = said if of_term[0].vocabulary_id == icd.SNOMED else None
        reasons = [*reasons, said, in_name(text), None if is_icd else in_name(names[source_id])]
        readings.append(_doubted(of_term, [reason for reason in reasons if reason != meant]))
    return readings


def _doubted(readings: list[Reading], reasons: list[str | None]) -> list[Reading]:
    """Leaves each code out for the first of the reasons that is not its own meaning."""
    if not any(reasons):
        return readings

    def doubted(reading: Reading) -> Reading:
        meant = doubts.meant_by(reading.vocabulary_id or icd.ICD9, reading.code or "")
        return reading._replace(reason=next((r for r in (reading.reason, *reasons) if r and r not in meant), None))

    return list(map(doubted, readings))


def _in_revision(revision: str, marked: list[Marked]) -> list[Reading]:
    return _all_or_none([Reading(revision, icd.read(revision, each.code)) for each in marked], marked)


def _in_either(marked: list[Marked], *, listed: bool) -> list[Reading]:
    return _all_or_none([_as_icd(each.code, listed=listed) for each in marked], marked)


def _all_or_none(readings: list[Reading], marked: list[Marked]) -> list[Reading]:
    if not all(reading.code for reading in readings):
        return []
    pairs = zip(readings, marked, strict=True)
    return [reading._replace(reason=doubts.BY_LETTER.get(each.certainty)) for reading, each in pairs]


def _as_icd(text: str, *, listed: bool) -> Reading:
    found = {
        revision: code for revision, code in icd.readings(text).items() if not listed or icd.is_listed(revision, code)
    }
    if len(found) == 2:
        return Reading(None, found[icd.ICD9], found[icd.ICD10])
    return Reading(*found.popitem()) if found else Reading()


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


def _read_i2b2(warehouse: Warehouse, terms: pd.DataFrame) -> list[list[Reading]]:
    vocabularies = terminology.vocabulary_by_prefix(warehouse.settings)
    parts = {text: terminology.split_prefix(text) for text in terms.source_value.tolist()}
    local = [text for text, (prefix, _) in parts.items() if prefix.strip().upper() not in vocabularies]
    # A site maps a local code by filing it right below a standard term.
    parents: dict[str, Code] = {}
    above = terminology.concepts_above(warehouse, local)
    for below, concept_cd in above.loc[above.distance == 1, ["below", "code"]].to_numpy().tolist():
        if parent := terminology.read_concept_cd(concept_cd, vocabularies):
            parents.setdefault(below, parent)
    named = terminology.concept_paths(warehouse, parents).dropna(subset="name")
    names = dict(zip(named.code, named.name, strict=True))
    in_icd10 = {
        text: rest for text, (prefix, rest) in parts.items() if vocabularies.get(prefix.strip().upper()) == icd.ICD10
    }
    german = icd_marks.ends_in_certainty(in_icd10.values())

    def read(text: str) -> list[Reading]:
        prefix, rest = parts[text]
        vocabulary = vocabularies.get(prefix.strip().upper())
        if vocabulary in icd.REVISIONS and icd.is_procedure(vocabulary, rest):
            return [Reading(reason="a procedure")]
        if text in in_icd10 and (readings := _in_revision(icd.ICD10, icd_marks.unmarked(rest, german=german))):
            return readings
        if code := terminology.read_concept_cd(text, vocabularies):
            return [Reading(*code)]
        if text in parents:
            return _doubted([Reading(*parents[text])], [doubts.in_name(text), doubts.in_name(names.get(text, ""))])
        return [Reading(reason="a malformed code" if vocabulary else f"{NOT_A_DIAGNOSIS} prefix: {prefix or '(none)'}")]

    return [_doubted(read(text), [status]) for text, status in terms[["source_value", "status"]].to_numpy().tolist()]
