"""Reads i2b2's concept codes as diagnosis codes, and finds the modifiers that speak against them."""

from functools import partial

import pandas as pd

from omop_gram.terminology import icd, icd_marks
from omop_gram.terminology.placing import Code
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.extract.diagnosis_terms import NOT_A_DIAGNOSIS, TermReading, doubted, in_revision
from omop_gram.warehouse.extract.doubts import DENIAL, in_name, in_status, in_statuses
from omop_gram.warehouse.layouts.i2b2 import paths
from omop_gram.warehouse.schemas import columns

_MODIFIER = columns(text="modifier_cd tval_char name")


def read_terms(warehouse: Warehouse, terms: pd.DataFrame) -> list[list[TermReading]]:
    vocabularies = paths.vocabulary_by_prefix(warehouse.settings)
    parts = {text: paths.split_prefix(text) for text in terms.source_value.tolist()}
    local = [text for text, (prefix, _) in parts.items() if prefix.strip().upper() not in vocabularies]
    # A site maps a local code by filing it right below a standard term.
    parents: dict[str, Code] = {}
    above = paths.concepts_above(warehouse, local)
    for below, concept_cd in above.loc[above.distance == 1, ["below", "code"]].to_numpy().tolist():
        if parent := paths.read_concept_cd(concept_cd, vocabularies):
            parents.setdefault(below, parent)
    named = paths.concept_paths(warehouse, parents).dropna(subset="name")
    names = dict(zip(named.code, named.name, strict=True))
    in_icd10 = {
        text: rest for text, (prefix, rest) in parts.items() if vocabularies.get(prefix.strip().upper()) == icd.ICD10
    }
    german, danish = icd_marks.ends_in_certainty(in_icd10.values()), icd_marks.are_danish(in_icd10.values())
    unmarked = partial(icd_marks.unmarked, german=german, danish=danish)

    def read(text: str) -> list[TermReading]:
        prefix, rest = parts[text]
        vocabulary = vocabularies.get(prefix.strip().upper())
        if vocabulary in icd.REVISIONS and icd.is_procedure(vocabulary, rest):
            return [TermReading(reason="a procedure")]
        if text in in_icd10 and (readings := in_revision(icd.ICD10, unmarked(rest))):
            return readings
        if code := paths.read_concept_cd(text, vocabularies):
            return [TermReading(*code)]
        if text in parents:
            return doubted([TermReading(*parents[text])], [in_name(text), in_name(names.get(text, ""))])
        return [
            TermReading(reason="a malformed code" if vocabulary else f"{NOT_A_DIAGNOSIS} prefix: {prefix or '(none)'}")
        ]

    return [doubted(read(text), [status]) for text, status in terms[["source_value", "status"]].to_numpy().tolist()]


def doubting_modifiers(warehouse: Warehouse, prefixes: list[str]) -> list[tuple[str, str, str]]:
    """Each i2b2 `modifier_cd` and `tval_char` that speaks against its fact, by code, name or value, with the reason."""
    used = warehouse.query("i2b2/modifier", _MODIFIER, prefixes=prefixes).to_pandas()
    parts = [code.rpartition(":") for code in used.modifier_cd.tolist()]
    by_code = _by_group(pd.Series([part[2] for part in parts], dtype=object), [part[0] for part in parts])
    by_value = _by_group(used.tval_char, used.modifier_cd.tolist())
    found = set()
    for row, (code, value, name) in enumerate(used.to_numpy().tolist()):
        # A modifier may be a question, such as "Family history?", that its value answers.
        label = by_code[row] or in_status(name.rstrip("?")) or in_status(code)
        if reason := by_value[row] or (None if DENIAL.fullmatch(value.strip()) else label):
            found.add((code, value, reason))
    return sorted(found)


def _by_group(texts: pd.Series, groups: list[str]) -> list[str | None]:
    reasons = {group: in_statuses(its_texts.tolist()) for group, its_texts in texts.groupby(pd.Series(groups))}
    return [reasons[group][text] for group, text in zip(groups, texts.tolist(), strict=True)]
