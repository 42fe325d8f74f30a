"""What an ICD code is called in the other revision, by CMS's general equivalence mappings."""

from functools import cache

from omop_gram.terminology import icd, packaged
from omop_gram.terminology.dag import node_id

_CATEGORY = 3  # characters


def equivalents(revision: str, code: str) -> list[str]:
    """Node ids, then the headings above them. A code that the mappings lack takes those of its nearest heading."""
    if revision not in icd.REVISIONS:
        return []
    bare, other = icd.undotted(code), icd.ICD9 if revision == icd.ICD10 else icd.ICD10
    mapped = _mapped(revision)
    found = next((mapped[bare[:size]] for size in range(len(bare), _CATEGORY - 1, -1) if bare[:size] in mapped), [])
    headings = [
        each[:size] for each in found for size in range(len(each) - 1, icd.category_length(other, each) - 1, -1)
    ]
    return [node_id(other, icd.dotted(other, each)) for each in dict.fromkeys([*found, *headings])]


@cache
def _mapped(revision: str) -> dict[str, list[str]]:
    gem = packaged.icd10_to_icd9()
    pairs = (gem.icd10cm.tolist(), gem.icd9cm.tolist())[:: 1 if revision == icd.ICD10 else -1]
    mapped: dict[str, list[str]] = {}
    for code, other in zip(*pairs, strict=True):
        mapped.setdefault(code, []).append(other)
    return mapped
