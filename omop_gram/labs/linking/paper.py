"""The pair classifiers of Griffier et al. (MIE 2022), which see only the two codes' values."""

from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from omop_gram.labs.codes import Site

MODELS = {
    "logistic regression": 50_000,
    "SVM": 3_000,
    "random forest": 30_000,
}  # The most pairs that each is fitted on.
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
        self._quantiles = np.array([np.interp(_LEVELS, np.linspace(0, 1, 11), row) for row in known]).reshape(
            -1, len(_LEVELS)
        )
        if "bins" in table:
            for row in np.flatnonzero(table.bins.notna()):
                bins, counts = np.array(table.bins[row]), np.array(table.bin_counts[row])
                reached = bins[np.searchsorted(counts.cumsum(), _LEVELS * counts.sum())]
                self._quantiles[row] = ends[row, 0] + (ends[row, 1] - ends[row, 0]) * reached / (_BINS - 1)
        mean = np.where(table["mean"].isna(), deciles.mean(axis=1), table["mean"])
        self._figures = np.c_[mean, ends, ends[:, 1] - ends[:, 0], self._quantiles[:, [10, 30]], deciles]
        self._scale = np.array([unit.scale for unit in site.units])[site.unit_id]
        self._dimension = np.array([unit.dimension for unit in site.units], object)[site.unit_id]

    def of(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Differences, plain and relative, and the histograms' overlap, in the left code's unit."""
        factor = np.where(self._dimension[left] == self._dimension[right], self._scale[right] / self._scale[left], 1)[
            :, None
        ]
        one, other = self._figures[left], self._figures[right] * factor
        difference = np.abs(one - other)
        overlap = _overlap(self._quantiles[left], self._quantiles[right] * factor)
        return np.c_[np.log1p(difference), difference / (np.abs(one) + np.abs(other) + 1e-12), overlap]


def _overlap(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    low, high = np.minimum(one[:, :1], other[:, :1]), np.maximum(one[:, -1:], other[:, -1:])
    offsets = _OVERLAP_BINS * np.arange(len(one))[:, None]
    histograms = [
        np.bincount(
            (
                offsets + ((side - low) / (high - low + 1e-12) * _OVERLAP_BINS).clip(0, _OVERLAP_BINS - 1).astype(int)
            ).ravel(),
            minlength=offsets.size * _OVERLAP_BINS,
        )
        for side in (one, other)
    ]
    return np.minimum(*histograms).reshape(-1, _OVERLAP_BINS).sum(axis=1) / len(_LEVELS)


def fit(model: str, features: np.ndarray, same: np.ndarray) -> Any:
    order = np.random.default_rng(0).permutation(len(same))
    chosen = np.union1d(order[: MODELS[model]], np.unique(same, return_index=True)[1])
    classifier = {
        "logistic regression": LogisticRegression(max_iter=500),
        "SVM": SVC(),
        "random forest": RandomForestClassifier(min_samples_leaf=3, random_state=0, n_jobs=-1),
    }[model]
    return make_pipeline(StandardScaler(), classifier).fit(features[chosen], same[chosen])


def scores(fitted: Any, features: np.ndarray) -> np.ndarray:
    if hasattr(fitted, "predict_proba"):
        return fitted.predict_proba(features)[:, 1]
    return expit(fitted.decision_function(features))
