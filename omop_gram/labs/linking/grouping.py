"""Groups the local codes that are the same test, and compares the pair models on the site's mapped codes."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

from omop_gram.labs.codes import lots
from omop_gram.labs.linking import paper
from omop_gram.labs.linking.blocking import named_blocks, pairs_in, unit_blocks
from omop_gram.labs.ranking.ranker import Ranker
from omop_gram.ragged import pair_key, top

OURS = "omop-gram"
SAME_TEST = 0.5
TEST_SHARE = 0.3
FEWEST_PAIRS = 5  # Of each kind, on each side of the split.
MOST_COMPARED = 5000
_BATCH = 100_000


def name_lots(codes: pd.DataFrame) -> np.ndarray:
    """A fixed number from 0 to 1 for each test name, so that no code or name lies on both sides of a split."""
    names = codes.name.astype(object).fillna("").str.strip().str.lower()
    return lots(names.where(names != "", codes.code).groupby([codes.source, codes.code]).transform("min"))


class Linker:
    """The chance that two codes are one test: the pair model's, and the chance that they get the same LOINC code."""

    def __init__(self, ranker: Ranker) -> None:
        self.site, self._mapped = ranker.site, ranker.mapped
        self._ids = ids = ranker.evidence.ids
        self._ranked = ranked = ranker.rank(np.arange(len(self.site)), own_code=False)
        where = (ranked.row, ids["family"][ranked.concept])
        self._beliefs = sparse.csr_array((ranked.probability, where), (len(self.site), len(ids["family"])))

    def pairs(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pairs within the blocks of these rows: by unit and values, by likely analyte, and by name."""
        likely = self._ranked[self._ranked.row.isin(rows) & (self._ranked.analyte_probability > 0.01)]
        likely = likely.assign(analyte=self._ids["analyte"][likely.concept]).drop_duplicates(["row", "analyte"])
        likely = likely.groupby("row").head(3)
        blocks = named_blocks(self.site, likely.row.to_numpy(), likely.analyte.to_numpy())
        start = self._mapped.pairs.start
        named = rows[start[rows] >= 0]
        return pairs_in(blocks + unit_blocks(self.site, rows) + named_blocks(self.site, named, start[named]))

    def probabilities(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        parts = [np.empty(0)]
        for start in range(0, len(left), _BATCH):
            one, other = left[start : start + _BATCH], right[start : start + _BATCH]
            alike = self._mapped.pairs.probabilities(self._mapped.network, one, other)
            agree = (self._beliefs[one] * self._beliefs[other]).sum(axis=1)
            # Two codes that the ranker cannot place may still be each other's twin.
            unplaced = (1 - self._beliefs[one].max(axis=1).toarray()) * (1 - self._beliefs[other].max(axis=1).toarray())
            both = np.stack([alike, agree + unplaced * alike]).clip(1e-3, 1 - 1e-3)
            parts.append(expit(logit(both).mean(axis=0)))
        return np.concatenate(parts)

    def groups(self, loinc: np.ndarray) -> pd.DataFrame:
        """Each code joins the leader that it is likeliest to equal, so that groups do not chain. Mapped codes lead."""
        left, right = self.pairs(np.arange(len(self.site)))
        chance = self.probabilities(left, right)
        left, right, chance = np.r_[left, right], np.r_[right, left], np.tile(chance, 2)
        linked, partners = np.flatnonzero(chance >= SAME_TEST), defaultdict(list)
        for at in linked[top(left[linked], chance[linked], len(linked))]:  # Each row's likeliest comes first.
            partners[left[at]].append((right[at], chance[at]))
        leads, leader, probability = loinc != "", np.arange(len(loinc)), np.ones(len(loinc))
        for row in np.argsort(-self.site.volume, kind="stable"):
            if not leads[row]:
                leader[row], probability[row] = next((link for link in partners[row] if leads[link[0]]), (row, 1))
                leads[row] = leader[row] == row
        group = pd.factorize(np.where(loinc[leader] != "", loinc[leader], leader.astype(str)))[0] + 1
        return pd.DataFrame({"group": group, "group_loinc": loinc[leader], "probability": probability.round(3)})


@dataclass(frozen=True)
class Comparison:
    table: pd.DataFrame  # A row for each model.
    curves: pd.DataFrame  # model, recall, precision
    blocking_recall: float  # Of the true test pairs whose units are commensurable or missing.


def compare(linker: Linker, loinc: np.ndarray, lot_of: np.ndarray) -> Comparison | None:
    """Scores pairs of held-out names, which the linker must not have learnt from. None if there are too few."""
    site = linker.site
    usable = np.flatnonzero((loinc != "") & ~np.isnan(site.deciles[:, 0]))
    usable = np.sort(usable[np.argsort(-site.volume[usable], kind="stable")[:MOST_COMPARED]])
    lot, features = lot_of[usable], paper.PaperFeatures(site)
    # Thresholds are tuned on training names that the paper's models have not yet seen.
    sides = {
        "test": lot < TEST_SHARE,
        "train": lot >= TEST_SHARE,
        "tune": lot >= 0.7,
        "early": (lot >= TEST_SHARE) & (lot < 0.7),
    }
    pairs = {side: linker.pairs(usable[chosen]) for side, chosen in sides.items()}
    same = {side: loinc[left] == loinc[right] for side, (left, right) in pairs.items()}
    if min(min(truth.sum(), (~truth).sum()) for truth in same.values()) < FEWEST_PAIRS:
        return None
    values = {side: features.of(*pair) for side, pair in pairs.items()}
    splits = (("early", "tune"), ("train", "test"))
    scored = {
        model: [paper.scores(model, values[fit], same[fit], values[use]) for fit, use in splits]
        for model in paper.MODELS
    } | {OURS: [linker.probabilities(*pairs[use]) for _, use in splits]}
    tested = usable[sides["test"]]
    left, right = pairs_in([tested[at] for at in pd.Series(tested).groupby(loinc[tested]).indices.values()])
    kept = same["test"].sum() / len(left)
    rows, curves = [], []
    for model, (tuning, testing) in scored.items():
        precision, recall, thresholds = precision_recall_curve(same["tune"], tuning)
        threshold = thresholds[(precision * recall / (precision + recall + 1e-12))[:-1].argmax()]
        hits, called = (same["test"] & (testing >= threshold)).sum(), (testing >= threshold).sum()
        rows.append(
            {
                "model": model,
                "precision": hits / max(called, 1),
                "recall": hits / len(left),
                "f1": 2 * hits / (called + len(left)),
                "auroc": roc_auc_score(same["test"], testing),
                "auprc": average_precision_score(same["test"], testing) * kept,
                "threshold": float(threshold),
            }
        )
        precision, recall, _ = precision_recall_curve(same["test"], testing)
        curves.append(pd.DataFrame({"model": model, "recall": recall * kept, "precision": precision}))
    one, other = site.dimension[left], site.dimension[right]
    comparable = (one == other) | (one == "") | (other == "")
    blocked = np.isin(pair_key(left, right), pair_key(*pairs["test"]))
    return Comparison(pd.DataFrame(rows), pd.concat(curves, ignore_index=True), float(blocked[comparable].mean()))
