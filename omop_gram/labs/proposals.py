"""Turns ranked candidates into the table that users see, with each code's status."""

import numpy as np
import pandas as pd

from omop_gram.labs.codes import KEY
from omop_gram.labs.explanation import explain, reference_deciles, unit_readings
from omop_gram.labs.ranking import Ranker
from omop_gram.labs.values import DECILES

RANKS = 5
CONFIDENT = 0.9  # The chance that the first candidate, or a code that differs from it only in method, is right.
NO_MATCH = 0.1  # The chance that any candidate shown is right.
REFERENCE_COLUMNS = [f"reference_{name}" for name in DECILES]


def statuses(ranked: pd.DataFrame) -> pd.Series:
    """By row. However high the probability, a contradiction, or values alone, never make an answer confident."""
    first = ranked[ranked["rank"] == 1].set_index("row")
    supported = (first["name"] >= 0.5) | (first["linked family"] >= 0.8)
    contradicted = first["unit contradicts"] | first["specimen contradicts"]
    contradicted |= first.compared & (first["same magnitude"] < 0.3)
    status = pd.Series("review", first.index)
    status[(first.family_probability >= CONFIDENT) & supported & ~contradicted] = "confident"
    status[ranked.groupby("row").probability.sum() < NO_MATCH] = "no_match"
    return status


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
    found = described(ranker, ranked).assign(
        row=ranked.row.to_numpy(), status=ranked.row.map(statuses(ranked)).to_numpy()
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
