"""Which codes mean heart failure. Any change to these lists needs a new VERSION."""

from collections.abc import Sequence

VERSION = 1

# Each stands for itself and every longer code.
ICD9 = ("428", "398.91", "402.01", "402.11", "402.91", "404.01", "404.03", "404.11", "404.13", "404.91", "404.93")
ICD10 = ("I50", "I09.81", "I11.0", "I13.0", "I13.2")

# Heart failure, with its descendants. The commonest of them are named too, for warehouses without `concept_ancestor`.
SNOMED = {
    "84114007": "Heart failure",
    "42343007": "Congestive heart failure",
    "88805009": "Chronic congestive heart failure",
    "10633002": "Acute congestive heart failure",
    "48447003": "Chronic heart failure",
    "56675007": "Acute heart failure",
    "85232009": "Left heart failure",
    "417996009": "Systolic heart failure",
    "418304008": "Diastolic heart failure",
    "441481004": "Chronic systolic heart failure",
    "441530006": "Chronic diastolic heart failure",
    "443254009": "Acute systolic heart failure",
    "443343001": "Acute diastolic heart failure",
    "443253003": "Acute on chronic systolic heart failure",
    "443344007": "Acute on chronic diastolic heart failure",
    "46113002": "Hypertensive heart failure",
    "5148006": "Hypertensive heart disease with congestive heart failure",
    "82523003": "Congestive rheumatic heart failure",
}

DESCRIPTION = (
    f"The first diagnosis of heart failure, by definition {VERSION}: ICD-9-CM {', '.join(ICD9)}; "
    f"ICD-10-CM {', '.join(ICD10)}; SNOMED 84114007; and the codes below them"
)
_STARTS = (*(f"ICD9CM:{code}" for code in ICD9), *(f"ICD10CM:{code}" for code in ICD10))
_CONCEPTS = {f"SNOMED:{code}" for code in SNOMED}


def is_heart_failure(code: str, ancestors: Sequence[str] = (), equivalents: Sequence[str] = ()) -> bool:
    """By the code or an ancestor in the warehouse's terminology, or by all the ICD codes that map to it."""
    is_listed = any(node in _CONCEPTS or node.startswith(_STARTS) for node in (code, *ancestors))
    return is_listed or (bool(equivalents) and all(each.startswith(_STARTS) for each in equivalents))
