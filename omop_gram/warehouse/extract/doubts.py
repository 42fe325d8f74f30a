"""Tells a relative's disease, and one that was only suspected or was ruled out, from the patient's diagnoses."""

import re
from collections.abc import Iterable, Mapping

from omop_gram.terminology.icd_marks import CERTAINTY_LETTERS
from omop_gram.warehouse import terminology
from omop_gram.warehouse.connection import Warehouse

# The reasons under which such rows are counted.
FAMILY, SUSPECTED, RULED_OUT, MISTAKEN = "family history", "suspected", "ruled out", "entered in error"
BY_LETTER = {"V": SUSPECTED, "A": RULED_OUT}

# With their descendants. They are known even where no vocabulary is loaded.
_CONCEPTS = {
    4051255: RULED_OUT,  # No family history of
    4199812: RULED_OUT,  # Disorder excluded
    4167217: FAMILY,  # Family history of clinical finding
    4210989: FAMILY,  # Family history with explicit context
    4219847: SUSPECTED,  # Disease suspected
    32899: SUSPECTED,  # Preliminary diagnosis, to which ETLs map possible ones
    4033240: SUSPECTED,  # Its forerunner in SNOMED
}
_DENIALS = {4188540, 4132135, 9189, 9190}  # No, Absent, Negative, Not detected

# Words that are in no disease's own name. The first reason that matches holds.
_IN_A_NAME = {
    RULED_OUT: r"no (family )?history|ruled ?out|refuted|excluded|known absent|ausgeschlossen|ausschluss\w*"
    r"|uitgesloten|descartad[oa]",
    FAMILY: r"fam(ily|ilial)? ?(hist(ory)?|hx)|fhx|^fh(?= )|[mp]aternal history|familien?anamnese"
    r"|ant[ée]c[ée]dent(s|es)? familia(l|ux|r|res)",
    SUSPECTED: r"suspected|suspicion|rule ?out|^r o|^possible|^probable|verdacht\w*|^v a|sospecha",
}
# A status or a qualifier describes no disease, so more words count there.
_IN_A_STATUS = {
    MISTAKEN: r"in ?error|erroneous|deleted|cancell?ed|voided|storniert",
    RULED_OUT: r"negated|^negative$|^absent$|^not present$|exclusion|exclu",
    FAMILY: r"fh|family$|family member|relative|(grand)?(mother|father|parent)|sibling|brother|sister|aunt|uncle",
    SUSPECTED: r"suspect|susp|possible|probable|provisional|preliminary|tentative|differential|working|presumptive"
    r"|questionable|query|uncertain|(un|not )confirmed|r o|^ro$",
}
_NAME_WORDS = {reason: re.compile(rf"\b({words})\b") for reason, words in _IN_A_NAME.items()}
_STATUS_WORDS = {
    reason: re.compile(rf"\b({words}|{_IN_A_NAME.get(reason, words)})\b") for reason, words in _IN_A_STATUS.items()
}
DENIAL = re.compile(r"no?|nein|false|0|absent|negative|not (present|detected)|never|denie[sd]", re.IGNORECASE)

# Codes that themselves say so, such as Z82.4 and Z03.4, and that vocabularies map to the concepts above.
_CODES_OF_FAMILY = re.compile(r"ICD9CM:V(1[6-9]|61)|ICD10CM:Z(8[0-4]|63)")
_CODES_OF_SUSPICION = re.compile(
    r"ICD9CM:(V(01|29|65\.5|71|89)|65[56]|76[0-3])|ICD10CM:(Z(0[345]|20|71\.1)|O3[56]|P0[0-4]|T76|U07\.2)"
)


def in_name(text: str) -> str | None:
    """The reason that a concept's name, or a diagnosis in words, gives for leaving its rows out."""
    return _found(_NAME_WORDS, text)


def in_status(text: str) -> str | None:
    """A status may run its words together, as in ProvisionalDiagnosis."""
    return _found(_STATUS_WORDS, text) or _found(_STATUS_WORDS, re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))


def _found(patterns: Mapping[str, re.Pattern[str]], text: str) -> str | None:
    words = " ".join(re.findall(r"[^\W_]+", text.lower()))
    found = next((reason for reason, pattern in patterns.items() if pattern.search(words)), None)
    return found or (SUSPECTED if text.startswith("?") or text.endswith("?") else None)


def in_statuses(texts: Iterable[str], *, german: bool = False) -> dict[str, str | None]:
    """For all the texts of one column. Elsewhere than among Germany's letters, A stands for admitting or active."""
    letter_of = {text: text.strip().upper() for text in set(texts)}
    letters = {letter for letter in letter_of.values() if len(letter) == 1 and letter.isalpha()}
    are_certainty = letters >= {"G", "V"} or (letters <= CERTAINTY_LETTERS and (german or letters != {"A"}))
    return {
        text: (BY_LETTER.get(letter) if are_certainty else None) or in_status(text)
        for text, letter in letter_of.items()
    }


def is_denial(concept_id: int, name: str) -> bool:
    """Whether an observation's value says that the patient has not got what it names."""
    return concept_id in _DENIALS or bool(DENIAL.fullmatch(name))


def of_concepts(warehouse: Warehouse, ids: Iterable[int]) -> dict[int, str]:
    return terminology.classified(warehouse, ids, _CONCEPTS)


def meant_by(vocabulary: str, code: str) -> tuple[str, ...]:
    """The reasons that are the very meaning of an ICD code, which therefore stays."""
    if _CODES_OF_FAMILY.match(f"{vocabulary}:{code}"):
        return (FAMILY,)
    return (SUSPECTED, RULED_OUT) if _CODES_OF_SUSPICION.match(f"{vocabulary}:{code}") else ()
