"""Evidence from the tests that are drawn together: they share a specimen, and often belong to one panel."""

import numpy as np
import pandas as pd
from scipy import sparse

from omop_gram.labs import lexicon
from omop_gram.labs.codes import KEY
from omop_gram.labs.ranking.ranker import Ranker, in_order

# No public site has both answers and co-occurrence except one that is scored, so these are set, not fitted.
SAME_SPECIMEN = 2.0
SAME_PANEL = 1.5


def with_panels(ranker: Ranker, ranked: pd.DataFrame, drawn: pd.DataFrame) -> pd.DataFrame:
    """Moves probability between a code's candidates. Their sum stays, so company alone never makes a match."""
    site, catalogue, mapped = ranker.site, ranker.knowledge.catalogue, ranker.mapped
    company = _company(site.table, drawn)
    where = np.r_[ranked.row, mapped.rows], np.r_[ranked.concept, mapped.concept[mapped.rows]]
    chances = np.r_[ranked.probability, np.ones(len(mapped.rows))]
    beliefs = sparse.csr_array((chances, where), (len(site), len(catalogue)))
    row, concept, group = ranked.row.to_numpy(), ranked.concept.to_numpy(), catalogue.ids["group"]
    specimens = (company @ (beliefs @ np.eye(group.max() + 1, dtype=np.float32)[group]))[row, group[concept]]
    panels = lexicon.rows("panels")
    analytes = catalogue.table.analyte.str.split("/").str[0]
    held = [analytes.isin(lexicon.choices(it["analytes"])) & (catalogue.table.group == it["specimen"]) for it in panels]
    members = np.stack(held, axis=1)  # concept x panel
    support = (company @ (beliefs @ members.astype(np.float32)))[row] * members[concept]
    odds = ranked.probability * np.exp(
        SAME_SPECIMEN * specimens * (site.specimen[row] == "") + SAME_PANEL * support.max(axis=1)
    )
    probability = odds * ranked.probability.groupby(row).transform("sum") / odds.groupby(row).transform("sum")
    gained = (probability - ranked.probability).groupby([row, catalogue.ids["family"][concept]]).transform("sum")
    names = np.array([panel["panel"] for panel in panels], object)[support.argmax(axis=1)]
    ranked = ranked.assign(probability=probability, family_probability=ranked.family_probability + gained)
    return in_order(ranked.assign(panel=np.where(support.max(axis=1) > 0.4, names, "")))


def _company(codes: pd.DataFrame, drawn: pd.DataFrame) -> sparse.csr_array:
    """code x code. Partners that are nearly always drawn with a code, and it with them, weigh most."""
    keys = pd.MultiIndex.from_frame(codes[KEY])
    left, right = (
        keys.get_indexer(pd.MultiIndex.from_frame(drawn[[prefix + name for name in KEY]])) for prefix in ("", "other_")
    )
    known = (left >= 0) & (right >= 0)
    share = sparse.csr_array((drawn.share.to_numpy(float)[known], (left[known], right[known])), (len(codes),) * 2)
    weight = (share * share.T).power(2) + 0.01 * share
    return (weight * (1 / (weight.sum(axis=1) + 0.1))[:, None]).tocsr()
