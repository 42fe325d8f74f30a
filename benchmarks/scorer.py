"""Scores ranked LOINC candidates against a site's answers. Every figure is a share of the answered codes.

top1: the answer comes first. top1_family: or a code that differs only in method, or in serum, plasma or blood.
top1_test: or, for a local code without a unit, one that differs in property too. top5: the answer is among five.
"""

from pathlib import Path

import pandas as pd

_BLOOD = ["Bld", "Plas", "PPP", "Ser", "Ser/Plas", "Ser/Plas/Bld"]
_KEY = ["code", "unit"]


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


class Scorer:
    """It knows codes only from LOINC's own table, and so shares no notion of a family with what it scores."""

    def __init__(self, loinc: pd.DataFrame) -> None:
        axes = loinc.set_index("LOINC_NUM").replace({"SYSTEM": dict.fromkeys(_BLOOD, "blood")})
        self._test = axes.groupby(["COMPONENT", "TIME_ASPCT", "SYSTEM"]).ngroup()
        self._family = axes.groupby(["COMPONENT", "TIME_ASPCT", "SYSTEM", "PROPERTY"]).ngroup()

    def score(self, candidates: pd.DataFrame, answers: pd.DataFrame) -> dict[str, float]:
        """Both have code, unit and loinc; candidates also have rank, and may have status. No candidate is wrong."""
        rows = _unescaped(answers).merge(_unescaped(candidates).astype({"rank": int}), on=_KEY, suffixes=("_right", ""))
        first = rows[rows["rank"] == 1].drop_duplicates(_KEY)
        family, test = (first.loinc.map(of) == first.loinc_right.map(of) for of in (self._family, self._test))
        hits = {
            "top1": first.loinc == first.loinc_right,
            "top1_family": family,
            "top1_test": family | (test & (first.unit == "")),
            "top5": ~rows[(rows["rank"] <= 5) & (rows.loinc == rows.loinc_right)].duplicated(_KEY),
        }
        shares = {name: hit.sum() / len(answers) for name, hit in hits.items()}
        if "status" in first:
            sure = family[first.status == "confident"]
            shares["confident_share"] = len(sure) / len(answers)
            shares["confident_family_precision"] = sure.sum() / max(len(sure), 1)  # of the confident ones
        return {"codes": len(answers)} | {name: round(float(share), 3) for name, share in shares.items()}


def _unescaped(table: pd.DataFrame) -> pd.DataFrame:
    """Without the apostrophe that keeps a spreadsheet from reading a cell as a formula."""
    return table.assign(**{name: table[name].str.lstrip("'") for name in _KEY})
