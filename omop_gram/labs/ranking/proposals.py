"""The table of candidates that users see: the ranker's, with what people and the warehouse have already said."""

import numpy as np
import pandas as pd

from omop_gram.labs.codes import KEY
from omop_gram.labs.ranking.evidence import RANKS
from omop_gram.labs.ranking.explanation import explain, reference_deciles, unit_readings
from omop_gram.labs.ranking.panels import with_panels
from omop_gram.labs.ranking.ranker import Ranker, in_order
from omop_gram.labs.ranking.statuses import statuses
from omop_gram.labs.values import DECILES

_BATCH = 50_000
_NO_LIKENESS = "Neither the name nor the values resemble a LOINC code"
_NOTHING = {"rank": 1, "probability": 0.0, "family_probability": 0.0, "status": "no_match", "evidence": _NO_LIKENESS}
REFERENCE_COLUMNS = [f"reference_{name}" for name in DECILES]


def propose(ranker: Ranker, rejected: pd.DataFrame, drawn: pd.DataFrame | None) -> pd.DataFrame:
    """Five candidates for each code that is neither mapped nor dismissed. One without any keeps a line that says so.

    `rejected` has a `row` and a `loinc` for each candidate that a person turned down. `drawn` is `lab_panel`.
    """
    site, codes = ranker.site, ranker.site.table
    rows = np.flatnonzero(~codes.is_mapped & ~codes.is_dismissed)
    expected = ranker.knowledge.catalogue.find(codes.expected_loinc)
    ranked = _without_rejected(ranker, _ranked(ranker, rows, expected), rejected)
    if drawn is not None:
        ranked = with_panels(ranker, ranked, drawn)
    ranked = _expected_first(ranked, expected).query(f"rank <= {RANKS}")
    parts = (described(ranker, ranked.iloc[start : start + _BATCH]) for start in range(0, len(ranked) + 1, _BATCH))
    status = ranked.row.map(statuses(site, ranked, expected))
    found = pd.concat(parts, ignore_index=True).assign(row=ranked.row.to_numpy(), status=status.to_numpy())
    empty = np.setdiff1d(rows, ranked.row)
    nothing = codes[KEY].iloc[empty].assign(row=empty, ucum=[unit.ucum for unit in site.unit[empty]], **_NOTHING)
    table = pd.concat([found, nothing]).sort_values(["row", "rank"], ignore_index=True)
    shortfall = table.row.map(codes.shortfall).astype(str)
    evidence = table.evidence.mask((table["rank"] == 1) & (shortfall != ""), shortfall + ". " + table.evidence)
    columns = [*KEY, "ucum", "rank", "loinc", "concept_id", "concept_name", "probability", "family_probability"]
    return table.assign(evidence=evidence)[[*columns, "status", "evidence", *REFERENCE_COLUMNS]]


def _ranked(ranker: Ranker, rows: np.ndarray, expected: np.ndarray) -> pd.DataFrame:
    """An expected LOINC code is always listed. Its probability is that of a code that nobody has mapped."""
    is_expected = expected[rows] >= 0
    parts = [ranker.rank(rows[~is_expected])]
    if is_expected.any():
        parts.append(ranker.rank(rows[is_expected], own_code=False, keeping=expected))
    return pd.concat(parts, ignore_index=True)


def _without_rejected(ranker: Ranker, ranked: pd.DataFrame, rejected: pd.DataFrame) -> pd.DataFrame:
    """The others keep their probabilities: a rejection makes no runner-up confident."""
    catalogue = ranker.knowledge.catalogue
    pairs = pd.MultiIndex.from_arrays([rejected.row, catalogue.find(rejected.loinc)])
    gone = pd.MultiIndex.from_frame(ranked[["row", "concept"]]).isin(pairs)
    lost = (ranked.probability * gone).groupby([ranked.row, catalogue.ids["family"][ranked.concept]]).transform("sum")
    return in_order(ranked.assign(family_probability=ranked.family_probability - lost)[~gone])


def _expected_first(ranked: pd.DataFrame, expected: np.ndarray) -> pd.DataFrame:
    ranked = ranked.assign(rank=ranked["rank"].mask(ranked.concept == expected[ranked.row], 0))
    ranked = ranked.sort_values(["row", "rank"])
    return ranked.assign(rank=ranked.groupby("row").cumcount() + 1)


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
