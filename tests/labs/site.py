"""The demo's LOINC codes as a vocabulary, and rows for a codes file."""

import numpy as np
from scipy.stats import norm

from omop_gram.demo.laboratory import read_tests

DECILES = [f"p{percent}" for percent in range(10, 100, 10)]
TESTS = read_tests()
NAMES = TESTS.dropna(subset="loinc").set_index("loinc").loinc_name.to_dict() | {
    "2951-2": "Sodium [Moles/volume] in Serum or Plasma",
    "2657-5": "Nitrite [Mass/volume] in Urine",
}
CONCEPT_IDS = {loinc: 100 + number for number, loinc in enumerate(NAMES)}


def concept_rows(changes=None):
    fixed = {"domain_id": "Measurement", "vocabulary_id": "LOINC", "standard_concept": "S", "invalid_reason": ""}
    return [
        {"concept_id": CONCEPT_IDS[loinc], "concept_code": loinc, "concept_name": name, **fixed}
        | (changes or {}).get(loinc, {})
        for loinc, name in NAMES.items()
    ]


def code(key, name="", unit="", median=None, spread=0.1, **columns):
    """A row whose results are log-normal."""
    row = {"code": key, "name": name, "unit": unit, "n_results": 5000, "n_patients": 800}
    if median:
        row |= dict(zip(DECILES, (median * np.exp(spread * norm.ppf(np.arange(1, 10) / 10))).round(3), strict=True))
    return row | columns


def first(candidates, column="loinc"):
    return candidates[candidates["rank"] == 1].set_index("code")[column].to_dict()
