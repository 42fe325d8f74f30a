"""How alike two distributions of results are, from their deciles or their normal ranges."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtri

from omop_gram.labs.units.spelling import Unit

DECILES = [f"p{percent}" for percent in range(10, 100, 10)]
NORMAL_SCORES = ndtri(np.arange(1, 10) / 10)
_LINEAR_BELOW = 0.03  # Values compare by ratio, but by difference near zero: below this share of the largest.
_WITHOUT_SCALE = ("", "pH", "titer")


def completed(deciles: np.ndarray, mean: np.ndarray | None = None, sd: np.ndarray | None = None) -> np.ndarray:
    """Fills the gaps in rows of deciles from those that are given, or else from the mean and standard deviation."""
    deciles, known = deciles.astype(float), ~np.isnan(deciles)
    for row in np.flatnonzero(known.any(axis=1) & ~known.all(axis=1)):
        deciles[row] = np.interp(NORMAL_SCORES, NORMAL_SCORES[known[row]], deciles[row, known[row]])
    if mean is None or sd is None:
        return deciles
    centre, spread = mean[:, None], np.nan_to_num(sd)[:, None]
    variance = np.log1p((spread / np.where(centre > 0, centre, 1)) ** 2)
    log_normal = centre * np.exp(np.sqrt(variance) * NORMAL_SCORES - variance / 2)
    return np.where(np.isnan(deciles), np.where(centre > 0, log_normal, centre + spread * NORMAL_SCORES), deciles)


def between(low: np.ndarray, middle: np.ndarray, high: np.ndarray, score: float) -> np.ndarray:
    """Deciles, given the median and the values that lie `score` standard deviations to either side of it."""
    end = np.where(NORMAL_SCORES < 0, low[:, None], high[:, None])
    middle, part = middle[:, None], np.abs(NORMAL_SCORES) / score
    positive = (end > 0) & (middle > 0)
    by_ratio = middle * (np.where(positive, end, 1) / np.where(positive, middle, 1)) ** part
    return np.where(positive, by_ratio, middle + (end - middle) * part)


@dataclass(frozen=True)
class Samples:
    """Distributions. Each owner may have several: its results, its normal range, each reading of its unit."""

    owner: np.ndarray
    deciles: np.ndarray  # As stored, before scaling.
    dimension: np.ndarray  # Empty where no unit tells the scale.
    scale: np.ndarray
    is_range: np.ndarray

    @classmethod
    def of(cls, deciles: np.ndarray, ranges: np.ndarray, units: Sequence[Unit]) -> Samples:
        low, high = ranges.T
        high = np.where(np.isnan(high) & (low > 0), 2 * low, high)
        low = np.where(np.isnan(low) | (low == 0), high / 5, low)
        normal = between(low, (low + high) / 2, np.where(high > low, high, np.nan), NORMAL_SCORES[-1])
        both = np.stack([deciles, normal], axis=1)
        owners, views = np.nonzero(~np.isnan(both).any(axis=2))
        rows = [(n, unit) for n, owner in enumerate(owners.tolist()) for unit in units[owner].readings]
        at = np.array([n for n, _ in rows], int)
        dimension = np.array([unit.dimension if unit.kind not in _WITHOUT_SCALE else "" for _, unit in rows], object)
        scale = np.array([unit.scale for _, unit in rows], float)
        return cls(owners[at], both[owners[at], views[at]], dimension, scale, views[at] == 1)

    def __len__(self) -> int:
        return len(self.owner)

    def __getitem__(self, rows: np.ndarray) -> Samples:
        return Samples(*(column[rows] for column in vars(self).values()))

    @property
    def scaled(self) -> np.ndarray:
        return self.deciles * self.scale[:, None]


def aligned(ours: Samples, theirs: Samples) -> tuple[np.ndarray, np.ndarray]:
    """Their deciles in our units, and whether that can be done. Without a unit, numbers are taken as they stand."""
    unitless = (ours.dimension == "") | (theirs.dimension == "")
    factor = np.where(unitless, 1, theirs.scale / ours.scale)
    return theirs.deciles * factor[:, None], unitless | (ours.dimension == theirs.dimension)


@dataclass(frozen=True)
class Likeness:
    distance: np.ndarray  # About the mean logarithm of the deciles' ratios.
    width: np.ndarray  # From the first decile to the last, on the same scale.
    width_ratio: np.ndarray

    @classmethod
    def of(cls, ours: np.ndarray, theirs: np.ndarray) -> Likeness:
        largest = np.maximum(np.abs(ours[:, [0, -1]]), np.abs(theirs[:, [0, -1]])).max(axis=1, keepdims=True)
        one, other = (
            np.arcsinh((side / (_LINEAR_BELOW * largest + 1e-30)).astype(np.float32)) for side in (ours, theirs)
        )
        widths = np.stack([one[:, -1] - one[:, 0], other[:, -1] - other[:, 0]]) + 0.02
        return cls(np.abs(one - other).mean(axis=1), widths.mean(axis=0), widths.min(axis=0) / widths.max(axis=0))

    @property
    def closeness(self) -> np.ndarray:
        """1 for the same deciles, a half when they lie half their own width apart."""
        return 1 / (1 + (2 * self.distance / self.width) ** 1.5)

    @property
    def surprise(self) -> np.ndarray:
        """Closeness counts for more when the distributions are narrow: few tests sit as tightly at 140 as sodium."""
        return self.closeness * np.sqrt(self.width_ratio) * np.log(8 / self.width).clip(0) / 4


class Nearest:
    """Finds the samples that lie closest to others, in time that grows with the logarithm of their number."""

    def __init__(self, samples: Samples) -> None:
        self._dimensions = {name: number for number, name in enumerate(dict.fromkeys(samples.dimension))}
        self._size = len(samples)
        self._trees = [KDTree(points) for points in self._points(samples)]

    def _points(self, samples: Samples) -> list[np.ndarray]:
        dimension = np.array([self._dimensions.get(name, -1) for name in samples.dimension], float)
        return [np.c_[coordinates(samples.deciles)], np.c_[coordinates(samples.scaled), 100 * dimension]]

    def to(self, samples: Samples, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Positions in `samples`, and of their neighbours: as the numbers stand, and after conversion."""
        found = [
            tree.query(points, list(range(1, count + 1)), distance_upper_bound=3)[1]
            for tree, points in zip(self._trees, self._points(samples), strict=True)
        ]
        neighbours = np.hstack(found)
        rows, columns = np.nonzero(neighbours < self._size)
        return rows, neighbours[rows, columns]


def coordinates(deciles: np.ndarray) -> np.ndarray:
    """Points whose distances follow the ratios of the low, middle and high values."""
    three = deciles[:, [0, 4, 8]]
    floor = _LINEAR_BELOW * np.abs(three).max(axis=1, keepdims=True) + 1e-15
    return np.log(np.abs(three) + floor) - (three < 0)
