"""Finds existing mappings that a code's unit, values or name contradict."""

import numpy as np
import pandas as pd

from omop_gram.labs.proposals import described
from omop_gram.labs.ranking import Ranker

OTHER_ANALYTE = 30  # How many times likelier than the mapping another analyte must be.
OTHER_PROPERTY = 4


def findings(ranker: Ranker) -> pd.DataFrame:
    """Each mapped code is ranked as if it were not. Another method, or serum for plasma, is no finding."""
    mapped, ids = ranker.mapped, ranker.evidence.ids
    ranked = ranker.rank(mapped.rows, own_code=False, keeping=mapped.concept)
    is_own = ranked.concept == mapped.concept[ranked.row]
    own = ranked[is_own].set_index("row", drop=False)
    rivals = ranked[
        (ids["family"][ranked.concept] != ids["family"][mapped.concept[ranked.row]]) & ~ranked["unit contradicts"]
    ]
    rival = rivals.drop_duplicates("row").set_index("row", drop=False)
    reasons = _reasons(own, rival.reindex(own.index), ids)
    own = own.loc[reasons.index[reasons != ""]]
    better = rival.loc[rival.index.intersection(own.index)]
    better = better[better.probability > own.probability[better.index]]
    columns = ["loinc", "concept_id", "concept_name", "probability", "evidence"]
    table = described(ranker, own).set_axis(own.index)[["source", "code", "unit", *columns]]
    table.insert(3, "name", ranker.site.table.name[own.index])
    table.insert(4, "problem", reasons[own.index])
    table = table.join(described(ranker, better).set_axis(better.index)[columns].add_prefix("better_"))
    return table.iloc[np.argsort(-ranker.site.volume[own.index], kind="stable")].reset_index(drop=True)


def _reasons(own: pd.DataFrame, rival: pd.DataFrame, ids: dict[str, np.ndarray]) -> pd.Series:
    concept = rival.concept.fillna(own.concept).astype(int)
    same = {axis: ids[axis][own.concept] == ids[axis][concept] for axis in ("analyte", "property")}
    outweighed = rival.family_probability > OTHER_PROPERTY * own.family_probability
    far = own.compared & (own["same magnitude"] < 0.5) & (own.closeness < 0.3)
    other_analyte = ~same["analyte"] & (rival.analyte_probability > OTHER_ANALYTE * own.analyte_probability)
    better_named = (rival["name"] > own["name"] + 0.1) | (rival["linked family"] > 0.5)
    tests = {
        "unit": own["unit contradicts"],
        "name": other_analyte & better_named & (own["name"] < 0.9),
        "values": (far & outweighed)
        | (other_analyte & ~better_named & (rival.closeness > own.closeness + 0.3) & (own["name"] < 0.5)),
        "specimen": own["specimen contradicts"] & outweighed & same["analyte"],
    }
    failed = pd.DataFrame(tests).astype(bool)
    return pd.Series([", ".join(failed.columns[row]) for row in failed.to_numpy()], own.index, str)
