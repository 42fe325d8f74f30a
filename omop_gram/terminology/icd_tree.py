"""ICD's own tree: a code, its shorter forms, its block and its chapter."""

from omop_gram.terminology import icd, packaged
from omop_gram.terminology.dag import ROOT, Ancestors, Node, node_id

_ICD9_CHAPTERS = {
    "001-139": "Infectious and parasitic diseases",
    "140-239": "Neoplasms",
    "240-279": "Endocrine, nutritional and metabolic diseases, and immunity disorders",
    "280-289": "Diseases of the blood and blood-forming organs",
    "290-319": "Mental disorders",
    "320-389": "Diseases of the nervous system and sense organs",
    "390-459": "Diseases of the circulatory system",
    "460-519": "Diseases of the respiratory system",
    "520-579": "Diseases of the digestive system",
    "580-629": "Diseases of the genitourinary system",
    "630-679": "Complications of pregnancy, childbirth and the puerperium",
    "680-709": "Diseases of the skin and subcutaneous tissue",
    "710-739": "Diseases of the musculoskeletal system and connective tissue",
    "740-759": "Congenital anomalies",
    "760-779": "Conditions originating in the perinatal period",
    "780-799": "Symptoms, signs and ill-defined conditions",
    "800-999": "Injury and poisoning",
    "E00-E99": "External causes of injury and poisoning",
    "V01-V91": "Factors influencing health status and contact with health services",
}


def icd_ancestors(revision: str, code: str) -> Ancestors:
    bare = icd.undotted(code)
    lengths = range(len(bare) - 1, icd.category_length(revision, bare) - 1, -1)
    shorter = {form: form for form in (icd.dotted(revision, bare[:length]) for length in lengths)}
    ranges = _ICD9_CHAPTERS if revision == icd.ICD9 else packaged.icd10_ranges()
    holding = {span: name for span, name in ranges.items() if span[:3] <= bare[:3] <= span[-3:]}
    path = [Node(node_id(revision, key), name, "icd") for key, name in (shorter | holding).items()]
    return {node: distance for distance, node in enumerate([*path, ROOT], 1)} if path else {}
