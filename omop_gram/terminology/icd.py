"""ICD-9-CM and ICD-10-CM diagnosis codes: their shapes, and which revision a text can belong to."""

import re
from bisect import bisect_left
from collections.abc import Sequence

from omop_gram.terminology import packaged

ICD9, ICD10, SNOMED = "ICD9CM", "ICD10CM", "SNOMED"
REVISIONS = (ICD9, ICD10)

# ICD-10 and its national versions share their categories with ICD-10-CM, and are read as it.
REVISION_OF = {ICD9: ICD9} | dict.fromkeys((ICD10, "ICD10", "ICD10GM", "ICD10CN", "CIM10", "KCD7"), ICD10)

_SHAPES = {
    ICD9: re.compile(r"(\d{3}|V\d\d)\.?\d{0,2}|E\d{3}\.?\d?", re.ASCII),
    ICD10: re.compile(r"[A-Z]\d[0-9A-Z]\.?[0-9A-Z]{0,4}", re.ASCII),
}


def undotted(code: str) -> str:
    return code.replace(".", "")


def category_length(revision: str, code: str) -> int:
    return 4 if revision == ICD9 and code.startswith("E") else 3


def dotted(revision: str, code: str) -> str:
    bare = undotted(code)
    length = category_length(revision, bare)
    return f"{bare[:length]}.{bare[length:]}".rstrip(".")


def read(revision: str, text: str) -> str | None:
    """The code with its dot, if the text has the shape of one. Lost zeros are never guessed."""
    text = text.strip().upper()
    return dotted(revision, text) if _SHAPES[revision].fullmatch(text) else None


def starting_with(codes: Sequence[str], start: str) -> Sequence[str]:
    """A slice of sorted codes."""
    return codes[bisect_left(codes, start) : bisect_left(codes, start + "~")]


def is_listed(revision: str, code: str) -> bool:
    """Whether the revision has the code, as a billable one or as a heading."""
    return bool(starting_with(packaged.icd9_codes() if revision == ICD9 else packaged.icd10_codes(), undotted(code)))


def readings(text: str) -> dict[str, str]:
    """The code in each revision that lists it; if none does, in each whose shape it has."""
    shaped = {revision: code for revision in REVISIONS if (code := read(revision, text))}
    if len(shaped) < 2:
        return shaped
    return {revision: code for revision, code in shaped.items() if is_listed(revision, code)} or shaped


def is_procedure(revision: str, text: str) -> bool:
    """Sites file procedures under the diagnoses' prefix: ICD-9's have two digits before the dot."""
    text = text.strip().upper()
    if revision == ICD9:
        return bool(re.fullmatch(r"\d\d(\.\d{1,2})?", text))
    return len(text) == 7 and "." not in text and not is_listed(ICD10, text) and text in packaged.icd10_procedures()
