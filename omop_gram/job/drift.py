"""Finds what has drifted since the last scheduled run, by comparing aggregates."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

KEY = ["subject", "source", "code", "unit"]
FIGURES = ["n", "n_aside", "mean", "sd", "p25", "p50", "p75"]
ENOUGH = 30  # New results, rows or people to judge by.

Finding = tuple[str, str, str, str, str]  # kind, source, code, unit, detail


def snapshot(labs: pd.DataFrame, coverage: pd.DataFrame, risks: pd.Series) -> pd.DataFrame:
    """One row for each lab test, one for CCS and one for the risks. `n_aside` counts outliers, or unplaced rows."""
    parts = [labs.assign(subject="lab", n=labs.n_results, n_aside=labs.n_outliers)]
    if len(coverage):
        outside = coverage.n_rows[~coverage.placement.str.startswith("CCS")].sum()
        parts.append(pd.DataFrame([{"subject": "ccs", "n": coverage.n_rows.sum(), "n_aside": outside}]))
    if len(risks) >= ENOUGH:
        figures = [len(risks), 0, risks.mean(), risks.std(), *risks.quantile([0.25, 0.5, 0.75])]
        parts.append(pd.DataFrame([{"subject": "risk", **dict(zip(FIGURES, figures, strict=True))}]))
    return pd.concat(parts).reindex(columns=KEY + FIGURES).fillna(dict.fromkeys(KEY, "")).reset_index(drop=True)


def compare(before: pd.DataFrame, now: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The findings, and the next baseline. A few new results a night add up until they are enough to judge."""
    pairs = now.merge(before, how="left", on=KEY, suffixes=("", "_was"))
    has_labs = (before.subject == "lab").any()
    known_codes = set(zip(before.source, before.code, strict=True))
    findings: list[Finding] = []
    waits = np.zeros(len(pairs), bool)
    for position, row in enumerate(pairs.astype({"n_was": float, "n_aside_was": float}).itertuples()):
        if not np.isnan(row.n_was):
            found = list({"lab": _lab, "ccs": _coverage, "risk": _risks}[row.subject](row))
            waits[position] = not found and (row.subject == "risk" or 0 <= row.n - row.n_was < ENOUGH)
        elif row.subject == "lab" and has_labs:
            found = [("new unit" if (row.source, row.code) in known_codes else "new code", "")]
        else:
            found = []
        findings += [(kind, row.source, row.code, row.unit, detail) for kind, detail in found]
    baseline = pd.concat([now[~waits], before.merge(now.loc[waits, KEY]), before[~before.subject.isin(now.subject)]])
    return pd.DataFrame(sorted(findings), columns=["kind", *KEY[1:], "detail"]), baseline


def _lab(row: Any) -> Iterator[tuple[str, str]]:
    """Years of results hide a recent shift, so the added results' own mean is worked out from the totals."""
    added, added_outliers = row.n - row.n_was, row.n_aside - row.n_aside_was
    kept = added - added_outliers
    if min(row.n, row.n_was) < ENOUGH:
        return
    if abs(row.p50 - row.p50_was) > max(row.p75_was - row.p25_was, row.sd_was):
        yield "shifted values", f"The median went from {row.p50_was:.3g} to {row.p50:.3g}."
    elif added >= ENOUGH and added_outliers / added > 0.25 + row.n_aside_was / row.n_was:
        yield "shifted values", f"{min(added_outliers / added, 1):.0%} of the new results are outliers."
    # Where the fences moved, old results came in or went out, and the totals no longer tell the new ones' mean.
    elif kept >= ENOUGH and (abs(added_outliers) <= 0.02 * added or added > 0.05 * row.n_was):
        mean = (row.mean * (row.n - row.n_aside) - row.mean_was * (row.n_was - row.n_aside_was)) / kept
        if abs(mean - row.mean_was) > max(row.sd_was, 0.01 * abs(row.mean_was)):
            yield "shifted values", f"The new results average {mean:.3g}; earlier ones {row.mean_was:.3g}."


def _coverage(row: Any) -> Iterator[tuple[str, str]]:
    was, now, added = 1 - row.n_aside_was / row.n_was, 1 - row.n_aside / row.n, row.n - row.n_was
    if now < was - 0.01:
        yield "falling CCS coverage", f"{now:.0%} of the diagnoses reach CCS; earlier {was:.0%}."
    elif added >= ENOUGH and (new := 1 - (row.n_aside - row.n_aside_was) / added) < was - 0.1:
        yield "falling CCS coverage", f"{max(new, 0):.0%} of the new diagnoses reach CCS; earlier {was:.0%}."


def _risks(row: Any) -> Iterator[tuple[str, str]]:
    """Against the risks when a shift was last reported, so that a slow one shows too."""
    chance = 3 * np.sqrt(row.sd**2 / row.n + row.sd_was**2 / row.n_was)
    for name, was, now in (("mean", row.mean_was, row.mean), ("median", row.p50_was, row.p50)):
        if abs(now - was) > max(0.15 * was, chance):
            yield "shifted risks", f"The {name} risk went from {was:.3f} to {now:.3f}."
            return
