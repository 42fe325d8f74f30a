"""Turns ranked candidates into the table that users see, with each code's status."""

import numpy as np
import pandas as pd

from omop_gram.labs.codes import KEY, Site
from omop_gram.labs.ranking.evidence import RANKS
from omop_gram.labs.ranking.explanation import explain, reference_deciles, unit_readings
from omop_gram.labs.ranking.ranker import Ranker
from omop_gram.labs.ranking.specimens import VESSELS
from omop_gram.labs.values import DECILES

CONFIDENT = 0.98  # The chance that the first candidate, or a code that differs from it only in method, is right.
CONFIDENT_IF_COMPLETE = 0.96  # When name, unit, specimen and values all agree, or a mapped twin does.
CONFIDENT_IF_ROUTINE = 0.9  # When name and unit are exactly those of a test that most laboratories do.
NO_MATCH = 0.2  # The chance that a candidate shown, which name, values or a mapped code supports, is right.
_BATCH = 50_000
REFERENCE_COLUMNS = [f"reference_{name}" for name in DECILES]


def statuses(site: Site, ranked: pd.DataFrame) -> pd.Series:
    """By row. No probability is enough on its own: two kinds of evidence must agree, and none may contradict."""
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
    return status


def _has_commoner_namesake(site: Site) -> np.ndarray:
    """Of two codes called "Glucose", with no specimen, the rarer may well be urine."""
    codes = pd.DataFrame({"name": pd.Series(site.names, dtype=str).str.strip().str.lower(), "unit": site.unit_id})
    return (
        codes.assign(volume=site.volume).groupby(["name", "unit"]).volume.rank(method="max", ascending=False) > 1
    ).to_numpy()


def described(ranker: Ranker, ranked: pd.DataFrame) -> pd.DataFrame:
    """Candidates by their codes and names, with the evidence in words."""
    codes = ranker.site.table[KEY].iloc[ranked.row].reset_index(drop=True)
    concepts = ranker.knowledge.catalogue.table[["loinc", "concept_id", "concept_name"]].iloc[ranked.concept]
    ranked = ranked.reset_index(drop=True)
    units = unit_readings(ranker, ranked)
    deciles = reference_deciles(ranker, ranked, units)
    return codes.assign(
        ucum=pd.Series([unit.ucum for unit in units], dtype=str),
        rank=ranked["rank"],
        **concepts.reset_index(drop=True),
        probability=ranked.probability.astype(float).round(4),
        family_probability=ranked.family_probability.astype(float).round(4),
        evidence=pd.Series(explain(ranker, ranked, units, deciles[:, 4]), dtype=str),
        **dict(zip(REFERENCE_COLUMNS, deciles.T, strict=True)),
    )


def propose(ranker: Ranker, rows: np.ndarray, ranked: pd.DataFrame) -> pd.DataFrame:
    """Five candidates for each row. A row without any keeps one line that says so."""
    site, ranked = ranker.site, ranked[ranked["rank"] <= RANKS]
    parts = (described(ranker, ranked.iloc[start : start + _BATCH]) for start in range(0, len(ranked) + 1, _BATCH))
    found = pd.concat(parts, ignore_index=True).assign(
        row=ranked.row.to_numpy(), status=ranked.row.map(statuses(site, ranked)).to_numpy()
    )
    empty = np.setdiff1d(rows, ranked.row)
    nothing = (
        site.table[KEY]
        .iloc[empty]
        .assign(
            row=empty,
            ucum=[site.unit(row).ucum for row in empty],
            rank=1,
            probability=0.0,
            family_probability=0.0,
            status="no_match",
            evidence="Neither the name nor the values resemble a LOINC code",
        )
    )
    columns = [*KEY, "ucum", "rank", "loinc", "concept_id", "concept_name", "probability", "family_probability"]
    table = pd.concat([found, nothing]).sort_values(["row", "rank"], ignore_index=True)
    return table[[*columns, "status", "evidence", *REFERENCE_COLUMNS]]
