"""A few codes and their candidates."""

import pandas as pd

DECILES = [f"p{percent}" for percent in range(10, 100, 10)]
AWKWARD = '=1+1 "</script><img src=x onerror=alert(1)>", a\\n\nb'
CODES = pd.DataFrame(
    [
        ("GLU", "mg/dL", "Glucose", 200, 50, *range(80, 125, 5)),
        ("K", "mmol/L", "Potassium", 600, 90, 3.5, 3.7, 3.9, 4.0, 4.1, 4.2, 4.3, 4.5, 4.8),
        ("GLU", "mmol/L", "Glucose", 120, 3, *[7.654] * 9),
        ("00123", "", "Hämolyse", 50, 20, *[None] * 9),
        ("-A", "+/-", AWKWARD, 30, 20, *[None] * 9),
    ],
    columns=["code", "unit", "name", "n_results", "n_patients", *DECILES],
).assign(source="")
CANDIDATES = pd.DataFrame(
    [
        ("K", "mmol/L", 1, "2823-3", 3023103, "Potassium in Serum", 0.9, "confident"),
        ("K", "mmol/L", 2, "6298-4", 3005456, "Potassium in Blood", 0.1, "confident"),
        ("GLU", "mg/dL", 1, "14749-6", 3013826, "Glucose, moles", 0.5, "review"),
        ("GLU", "mg/dL", 2, "2345-7", 3004501, "Glucose, mass", 0.4, "review"),
        ("GLU", "mmol/L", 1, "14749-6", 3013826, "Glucose, moles", 0.6, "review"),
        ("00123", "", 1, None, None, None, 0.0, "no_match"),
        ("-A", "+/-", 1, "2951-2", 3019550, AWKWARD, 0.1, "no_match"),
    ],
    columns=["code", "unit", "rank", "loinc", "concept_id", "concept_name", "probability", "status"],
).assign(source="", evidence="The names match", **{f"reference_{name}": 3 + n / 4 for n, name in enumerate(DECILES)})


def verdicts(review):
    assert review.problems == []
    return {(it.key.code, it.key.unit, it.verdict, *it.target) for it in review.decisions}
