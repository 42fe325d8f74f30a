"""Finds existing mappings that a code's unit, values or name contradict."""

import numpy as np
import pandas as pd

from omop_gram.labs.catalogue import Catalogue
from omop_gram.labs.ranking.proposals import described
from omop_gram.labs.ranking.ranker import Ranker

# How many times likelier than the mapping the other code must be.
OTHER_ANALYTE = 100
PLAINLY_NAMED = 5  # Enough where the name spells the other analyte out.
OTHER_SPECIMEN = 200
OTHER_PROPERTY = 0.3  # Without a unit only the values speak, and they must fit the other property better.
_CONFUSED = ["mass concentration", "molar concentration"]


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
    reasons = _reasons(own, rival.reindex(own.index), ranker.knowledge.catalogue)
    own = own.loc[reasons.index[reasons != ""]]
    better = rival.loc[rival.index.intersection(own.index)]
    better = better[better.probability > own.probability[better.index]]
    columns = ["loinc", "concept_id", "concept_name", "probability", "evidence"]
    table = described(ranker, own).set_axis(own.index)[["source", "code", "unit", *columns]]
    table.insert(3, "name", ranker.site.table.name[own.index])
    table.insert(4, "problem", reasons[own.index])
    table = table.join(described(ranker, better).set_axis(better.index)[columns].add_prefix("better_"))
    return table.iloc[np.argsort(-ranker.site.volume[own.index], kind="stable")].reset_index(drop=True)


def _reasons(own: pd.DataFrame, rival: pd.DataFrame, catalogue: Catalogue) -> pd.Series:
    ids, concept = catalogue.ids, rival.concept.fillna(own.concept).astype(int)
    same_analyte = ids["analyte"][own.concept] == ids["analyte"][concept]
    properties = catalogue.table.property.to_numpy(str)
    swapped = (properties[own.concept] != properties[concept]) & np.isin(
        [properties[own.concept], properties[concept]], _CONFUSED
    ).all(axis=0)
    odds = rival.family_probability / own.family_probability
    needed = np.where((rival["name"] > 0.85) & (own["linked family"] < 0.5), PLAINLY_NAMED, OTHER_ANALYTE)
    other_analyte = ~same_analyte & (rival.analyte_probability > needed * own.analyte_probability) & (own["name"] < 0.6)
    better_named = rival["name"] > (own["name"] + 0.4).clip(upper=0.85)
    closer = rival.closeness > own.closeness + 0.1
    other_property = same_analyte & swapped & ~own["unit suits"] & closer & (odds > OTHER_PROPERTY)
    far = own.compared & (own["same magnitude"] < 0.4)
    tests = {
        "unit": own["unit contradicts"],
        "name": other_analyte & (better_named | (rival["linked family"] > 0.5)),
        "values": other_property | (far & closer & (odds > OTHER_ANALYTE)),
        "specimen": own["specimen contradicts"] & same_analyte & (odds > OTHER_SPECIMEN),
    }
    failed = pd.DataFrame(tests).astype(bool)
    return pd.Series([", ".join(failed.columns[row]) for row in failed.to_numpy()], own.index, str)
