"""Whether a code's first candidate is `confident`, is for `review`, or is `no_match`."""

import numpy as np
import pandas as pd

from omop_gram.labs.codes import Site
from omop_gram.labs.ranking.specimens import VESSELS

CONFIDENT = 0.98  # The chance that the first candidate, or a code that differs from it only in method, is right.
CONFIDENT_IF_COMPLETE = 0.96  # When name, unit, specimen and values all agree, or a mapped twin does.
CONFIDENT_IF_ROUTINE = 0.9  # When name and unit are exactly those of a test that most laboratories do.
NO_MATCH = 0.2  # The chance that a candidate shown, which name, values or a mapped code supports, is right.


def statuses(site: Site, ranked: pd.DataFrame, expected: np.ndarray) -> pd.Series:
    """By row. No probability is enough on its own: two kinds of evidence must agree, and none may contradict.

    `expected` is, for each row, the concept that its results' stored concepts point to, or -1.
    """
    first = ranked[ranked["rank"] == 1].set_index("row")
    specimen, has_results = site.specimen[first.index], ~np.isnan(site.deciles[first.index, 0])
    twinned, values_agree = first["linked family"] > 0.8, has_results & (first.closeness > 0.5)
    # A word that the candidate does not account for may be a specimen or a timing, in a language that we lack.
    named = (first["name"] >= 0.5) & (first.explained > np.where(values_agree, 0.5, 0.9))
    measured = first["unit suits"] | first["unit may suit"] | first["needs no unit"] | values_agree
    doubted = (
        first["unit contradicts"]
        | first["specimen contradicts"]
        | (first.compared & (first["same magnitude"] < 0.3))
        | (first["explained behind"] > 0.3)
        | (first["challenge said behind its analyte"] > 0.9)
        | first["sum dropped"]
        | (specimen == "body fluid")
        | ((specimen == "") & _has_commoner_namesake(site)[first.index] & ~twinned)
        | (np.isin(specimen, VESSELS) & (first["common family"] < 0.3) & ~twinned)  # Many sites use the plain code.
        | ((first["common family"] < 0.1) & ~twinned)
    )
    complete = (
        (first.explained > 0.9)
        & first["unit suits"]
        & (specimen != "")
        & has_results
        & ((first.closeness > 0.3) | ~first.compared)
    )
    routine = (first["name"] > 0.98) & first["unit suits"] & (first["common family"] > 0.45)
    needed = np.select([routine, complete | twinned], [CONFIDENT_IF_ROUTINE, CONFIDENT_IF_COMPLETE], CONFIDENT)
    likely = first.family_probability >= needed
    status = pd.Series("review", first.index)
    status[likely & (named | twinned) & measured & ~doubted] = "confident"
    supported = (ranked["name"] >= 0.3) | (ranked.closeness > 0.3) | (ranked["linked family"] > 0.2)
    status[(ranked.probability * supported).groupby(ranked.row).sum() < NO_MATCH] = "no_match"
    # An expected code is always worth a look, and only a person may replace a concept that the site chose.
    codes, is_expected = site.table.loc[first.index], first.concept == expected[first.index]
    is_confident = status == "confident"
    is_sure = is_confident & is_expected & (codes.n_misfiled == 0)
    return status.mask((codes.shortfall != "") & (is_expected | is_confident) & ~is_sure, "review")


def _has_commoner_namesake(site: Site) -> np.ndarray:
    """Of two codes called "Glucose", with no specimen, the rarer may well be urine."""
    names = pd.Series(site.names, dtype=str).str.strip().str.lower()
    return pd.Series(site.volume).groupby([names, site.unit_id]).rank(method="max", ascending=False).to_numpy() > 1
