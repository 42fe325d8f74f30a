"""Are two local codes the same test? The features that the pair model reads, and the search for likely partners."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from omop_gram.labs.codes import Site
from omop_gram.labs.ranking import features
from omop_gram.labs.ranking.network import Lists, Network
from omop_gram.labs.text import words
from omop_gram.labs.values import Likeness, Nearest, aligned
from omop_gram.ragged import Members, incidence, pair_key, split_key, top, top_of_rows

BY_NAME = 12
BY_VALUES = 6
MOST_EXAMPLES = 12_000  # Names are compared with no more codes than this, so that time stays linear.


class Pairs:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.letters = _weighted(words.letter_grams([reading.letters for reading in site.readings]))
        self._whole = _weighted(words.letter_grams([name.lower() for name in site.names], 2))
        owner = np.repeat(np.arange(len(site)), [len(reading.english) for reading in site.readings])
        word, distinct = pd.factorize(np.array([word for reading in site.readings for word in reading.english], object))
        self.words = _weighted(incidence(owner, word, (len(site), len(distinct) + 1)))
        self.start = pd.factorize(np.array([reading.letters[:3] or None for reading in site.readings], object))[0]
        self._numbers = pd.factorize(pd.Series(site.names, dtype=str).str.replace(r"\D", "", regex=True))[0]
        self._sample = np.full(len(site), -1)
        self._sample[site.samples.owner[::-1]] = np.arange(len(site.samples))[::-1]  # Results before normal ranges.

    def measures(self, left: np.ndarray, right: np.ndarray) -> dict[str, np.ndarray]:
        """For each pair of the site's rows. The same for either order."""
        site = self.site
        measures = {
            **_overlaps("letters", self.letters, left, right),
            **_overlaps("words", self.words, left, right),
            "whole name": (self._whole[left] * self._whole[right]).sum(axis=1),
            "same start": (self.start[left] == self.start[right]) & (self.start[left] >= 0),
            "unnamed": (self.start[left] < 0) | (self.start[right] < 0),
            "other numbers": self._numbers[left] != self._numbers[right],
            "other timing": site.timed[left] != site.timed[right],
            # Blood often goes without saying, and other kinds of specimen do not.
            "one names a group": ((site.group[left] == "") != (site.group[right] == ""))
            & (site.group[left] + site.group[right] != "blood"),
            "a pair": np.ones(len(left)),
        }
        for name, side in (("unit", site.dimension), ("specimen", site.specimen), ("group", site.group)):
            known, same = (side[left] != "") & (side[right] != ""), side[left] == side[right]
            measures |= {f"same {name}": known & same, f"other {name}": known & ~same}
        return measures | self._value_measures(left, right)

    def features(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """pair x feature."""
        measures = self.measures(left, right)
        return np.stack([measures[name] for name in features.PAIRS], axis=1, dtype=np.float32)

    def _value_measures(self, left: np.ndarray, right: np.ndarray) -> dict[str, np.ndarray]:
        at = np.flatnonzero((self._sample[left] >= 0) & (self._sample[right] >= 0))
        ours, theirs = (self.site.samples[self._sample[side[at]]] for side in (left, right))
        converted, comparable = aligned(ours, theirs)
        like = Likeness.of(ours.deciles, converted)
        trust = np.log10(np.minimum(self.site.volume[left[at]], self.site.volume[right[at]]).clip(1, 1000)) / 3
        measures = {"closeness": like.closeness, "surprise": like.surprise, "same magnitude": np.exp(-like.distance)}
        measures |= {"width ratio": like.width_ratio, "compared": np.ones(len(at))}
        measures |= {"trust": trust, "trusted closeness": trust * like.closeness}
        return {name: np.bincount(at, values * comparable, len(left)) for name, values in measures.items()}

    def probabilities(self, network: Network, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The chance that each pair is the same test."""
        none = network.scores(np.zeros((1, len(network.direct)), np.float32))
        return expit(network.scores(self.features(left, right)) - none)

    def lists(self, left: np.ndarray, right: np.ndarray, same: np.ndarray) -> Lists:
        """Training data: each pair beside the choice of "not the same"."""
        pairs = self.features(left, right)
        answer = np.stack([~same, same], axis=1)
        items = np.stack([np.zeros_like(pairs), pairs], axis=1)
        return Lists(items, np.ones_like(answer), answer, answer, np.ones(len(same)), np.ones(len(same)))


class Partners:
    """Finds, among some of a site's codes, those most like others in name or in values."""

    def __init__(self, pairs: Pairs, among: np.ndarray, kinds: np.ndarray) -> None:
        """When there are too many to search by name, each of `kinds` keeps its commonest codes."""
        self._pairs, site = pairs, pairs.site
        order = top(kinds, site.volume[among], len(among))
        place = np.arange(len(order)) - np.searchsorted(kinds[order], kinds[order])
        self._examples = among[order[np.argsort(place, kind="stable")[:MOST_EXAMPLES]]]
        self._names = sparse.hstack([pairs.letters, pairs.words], format="csr")
        self._example_names = self._names[self._examples].T.tocsr()
        self._samples = site.samples[np.flatnonzero(np.isin(site.samples.owner, among))]
        self._nearest = Nearest(self._samples)
        self._among, self._of_code = among, Members(site.code_id[among])

    def of(self, rows: np.ndarray, *, own_code: bool) -> tuple[np.ndarray, np.ndarray]:
        """Positions in `rows`, and their partners. Without `own_code`, a code in another unit is no partner."""
        site = self._pairs.site
        alike = self._names[rows] @ self._example_names
        by_name, at = top_of_rows(alike.indptr, alike.data, BY_NAME)
        owner, sample = site.samples_of.of(rows)
        by_values, neighbour = self._nearest.to(site.samples[sample], BY_VALUES)
        by_code, sibling = self._of_code.of(site.code_id[rows])
        left = np.r_[by_name, owner[by_values], by_code]
        right = np.r_[self._examples[alike.indices[at]], self._samples.owner[neighbour], self._among[sibling]]
        kept = rows[left] != right if own_code else site.code_id[rows[left]] != site.code_id[right]
        return split_key(np.unique(pair_key(left[kept], right[kept])))


def _weighted(holds: sparse.csr_array) -> sparse.csr_array:
    """Rare columns weigh more, and each row has length 1."""
    used, column, counts = np.unique(holds.indices, return_inverse=True, return_counts=True)
    weights = np.log(2 + holds.shape[0] / (counts + 5))[column]
    row = np.repeat(np.arange(holds.shape[0]), np.diff(holds.indptr))
    weights /= np.sqrt(np.bincount(row, weights**2))[row]
    return sparse.csr_array((weights.astype(np.float32), column, holds.indptr), (holds.shape[0], len(used) + 1))


def _overlaps(name: str, vectors: sparse.csr_array, left: np.ndarray, right: np.ndarray) -> dict[str, np.ndarray]:
    """The cosine, and how much of the one that is covered best lies in the other."""
    one, other = vectors[left], vectors[right]
    shared = one * other
    covered = [(side * shared.sign()).power(2).sum(axis=1) for side in (one, other)]
    return {name: shared.sum(axis=1), f"{name} covered": np.maximum(*covered)}
