"""The pair classifiers of Griffier et al. (MIE 2022), which see only the two codes' values."""

import numpy as np
from scipy.special import expit
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from omop_gram.labs.codes import Site

# Each classifier, and the most pairs that it is fitted on.
MODELS = {
    "logistic regression": (LogisticRegression(max_iter=500), 50_000),
    "SVM": (SVC(), 3_000),
    "random forest": (RandomForestClassifier(min_samples_leaf=3, random_state=0, n_jobs=-1), 30_000),
}
_LEVELS = np.linspace(0, 1, 41)
_BINS = 1024
_OVERLAP_BINS = 24


class PaperFeatures:
    def __init__(self, site: Site) -> None:
        """Where a site gives only deciles, the first and last stand for the extremes."""
        table, deciles = site.table, site.deciles
        ends = table[["minimum", "maximum"]].to_numpy()
        ends = np.where(np.isnan(ends), deciles[:, [0, -1]], ends)
        known = np.c_[ends[:, 0], deciles, ends[:, 1]]
        quantiles = [np.interp(_LEVELS, np.linspace(0, 1, 11), row) for row in known]
        self._quantiles = np.reshape(quantiles, (-1, len(_LEVELS)))
        if "bins" in table:
            for row in np.flatnonzero(table.bins.notna()):
                bins, counts = np.array(table.bins[row]), np.array(table.bin_counts[row])
                reached = bins[np.searchsorted(counts.cumsum(), _LEVELS * counts.sum())]
                self._quantiles[row] = ends[row, 0] + (ends[row, 1] - ends[row, 0]) * reached / (_BINS - 1)
        mean = np.where(table["mean"].isna(), deciles.mean(axis=1), table["mean"])
        self._figures = np.c_[mean, ends, ends[:, 1] - ends[:, 0], self._quantiles[:, [10, 30]], deciles]
        self._scale, self._dimension = np.array([unit.scale for unit in site.unit]), site.dimension

    def of(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Differences, plain and relative, and the histograms' overlap, in the left code's unit."""
        converts = self._dimension[left] == self._dimension[right]
        factor = np.where(converts, self._scale[right] / self._scale[left], 1)[:, None]
        one, other = self._figures[left], self._figures[right] * factor
        difference = np.abs(one - other)
        overlap = _overlap(self._quantiles[left], self._quantiles[right] * factor)
        return np.c_[np.log1p(difference), difference / (np.abs(one) + np.abs(other) + 1e-12), overlap]


def _overlap(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    low, high = np.minimum(one[:, :1], other[:, :1]), np.maximum(one[:, -1:], other[:, -1:])
    offsets = _OVERLAP_BINS * np.arange(len(one))[:, None]
    bins = (((side - low) / (high - low + 1e-12) * _OVERLAP_BINS).clip(0, _OVERLAP_BINS - 1) for side in (one, other))
    histograms = [np.bincount((offsets + at.astype(int)).ravel(), minlength=len(one) * _OVERLAP_BINS) for at in bins]
    return np.minimum(*histograms).reshape(-1, _OVERLAP_BINS).sum(axis=1) / len(_LEVELS)


def scores(model: str, features: np.ndarray, same: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    """Of the `unseen` pairs, by one of MODELS that is fitted on the others."""
    classifier, most = MODELS[model]
    chosen = np.union1d(np.random.default_rng(0).permutation(len(same))[:most], np.unique(same, return_index=True)[1])
    fitted = make_pipeline(StandardScaler(), clone(classifier)).fit(features[chosen], same[chosen])
    if hasattr(fitted, "predict_proba"):
        return fitted.predict_proba(unseen)[:, 1]
    return expit(fitted.decision_function(unseen))
