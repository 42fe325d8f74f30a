"""Reads OMOP's source values and concepts as diagnosis codes, and finds their relatives in the vocabulary."""

import re
from collections import defaultdict
from functools import cache, partial

import pandas as pd

from omop_gram.terminology import icd, icd_marks
from omop_gram.terminology.dag import Node, node_id
from omop_gram.terminology.icd_marks import Marked
from omop_gram.terminology.placing import NEAR, Code, Relative
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.extract import doubts
from omop_gram.warehouse.extract.diagnosis_terms import (
    NOT_A_DIAGNOSIS,
    TERM_KEY,
    TermReading,
    all_or_none,
    doubted,
    in_revision,
)
from omop_gram.warehouse.schemas import columns
from omop_gram.warehouse.terminology import FIRST_LOCAL_CONCEPT, concepts, look_up

_HCPCS = re.compile(r"E[0-7]\d{3}|V(2[0-7]|5[0-3])\d\d")  # Equipment, lenses and hearing aids.
_RELATIVE = columns(text="code relative_vocabulary relative_code relative_name", integer="concept_id distance")
_MAPPED_ICD = columns(integer="concept_id n_targets", text="icd_vocabulary icd_code")


def read_terms(warehouse: Warehouse, terms: pd.DataFrame) -> list[list[TermReading]]:
    ids = terms[["source_concept_id", "concept_id", "status_concept_id", "value_concept_id"]].to_numpy().ravel()
    found = concepts(warehouse, ids.tolist())
    codes = {concept_id: (vocabulary, code) for concept_id, vocabulary, code, _ in found.itertuples()}
    names = defaultdict(str, found.concept_name.dropna().items())
    is_condition = terms.source_table == "condition_occurrence"
    numbers_are_icd = _numbers_are_icd(terms.source_value[is_condition])
    procedures = _icd_among_procedures(terms.source_value[terms.source_table == "procedure_occurrence"])
    in_icd10gm = bool((found.vocabulary_id == "ICD10GM").any())
    german = in_icd10gm or icd_marks.ends_in_certainty(set(terms.source_value[is_condition].tolist()))
    danish = icd_marks.are_danish(terms.source_value[is_condition].tolist())
    unmarked, in_name = cache(partial(icd_marks.unmarked, german=german, danish=danish)), cache(doubts.in_name)

    @cache
    def read(table: str, text: str, source_id: int, concept_id: int) -> list[TermReading]:
        source, standard, marked = codes.get(source_id), codes.get(concept_id), unmarked(text)
        if source and (revision := icd.REVISION_OF.get(source[0])):
            # A source concept names one code of a pair, and lacks the certainty letter.
            spelled = [source[1]] if source[0] == revision else [each.code for each in unmarked(source[1])]
            own = [Marked(code, marked[0].certainty) for code in spelled]
            if readings := in_revision(revision, marked if len(marked) > 1 else own):
                return readings
        if table != "condition_occurrence":
            foreign = source or _HCPCS.fullmatch(text) or (table == "procedure_occurrence" and text not in procedures)
            return ([] if foreign else _in_either(marked, listed=True)) or [TermReading(reason=NOT_A_DIAGNOSIS)]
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
        readings.append(doubted(of_term, [reason for reason in reasons if reason != meant]))
    return readings


def _in_either(marked: list[Marked], *, listed: bool) -> list[TermReading]:
    return all_or_none([_as_icd(each.code, listed=listed) for each in marked], marked)


def _as_icd(text: str, *, listed: bool) -> TermReading:
    found = {
        revision: code for revision, code in icd.readings(text).items() if not listed or icd.is_listed(revision, code)
    }
    if len(found) == 2:
        return TermReading(None, found[icd.ICD9], found[icd.ICD10])
    return TermReading(*found.popitem()) if found else TermReading()


def _by_concept(snomed: Code | None, standard: Code | None, concept_id: int) -> TermReading:
    if snomed:
        return TermReading(*snomed)
    if standard:
        return TermReading(reason=f"no ICD code, and its concept is in {standard[0]}")
    return TermReading(
        reason="no ICD code, and " + ("its concept is not in the vocabulary" if concept_id else "no concept")
    )


def _numbers_are_icd(texts: pd.Series) -> bool:
    numbers = {text for text in texts.tolist() if text.isdigit() and 3 <= len(text) <= 5}
    return len(numbers) < 20 or sum(icd.is_listed(icd.ICD9, number) for number in numbers) >= 0.8 * len(numbers)


def _icd_among_procedures(texts: pd.Series) -> set[str]:
    """ETLs send only the V and Z chapters there. Where most dotted codes are others, all are OPCS or the like."""
    dotted = texts[texts.str.match(r"[A-Z]\d\d\.")]
    return set() if dotted.str.match("[^VZ]").mean() > 0.5 else set(texts[texts.str.match("[VZ]")])


def relatives(warehouse: Warehouse, codes: list[Code]) -> dict[Code, list[Relative]]:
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
