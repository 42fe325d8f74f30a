"""Small NumPy idioms for lists of different lengths that are stored flat."""

from itertools import pairwise

import numpy as np
from scipy import sparse


def spans(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every position of every range, and beside it the number of its range."""
    sizes = ends - starts
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) + (starts - (np.cumsum(sizes) - sizes))[owner]


class Members:
    """The items of each group, given the group of each item."""

    def __init__(self, groups: np.ndarray) -> None:
        self._order = np.argsort(groups, kind="stable")
        self._sorted = groups[self._order]

    def of(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each item of these groups: the position of its group in the argument, and the item."""
        owner, at = spans(np.searchsorted(self._sorted, groups), np.searchsorted(self._sorted, groups, "right"))
        return owner, self._order[at]


def top(groups: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """Positions of the best `count` of each group, by group and then by falling score. Ties keep their order."""
    bits = (-scores).astype(np.float32).view(np.int32).astype(np.int64)
    # One integer key sorts several times faster than two. These bits order as the floats do.
    order = np.argsort((groups.astype(np.int64) << 32) + np.where(bits < 0, -(bits & 0x7FFFFFFF), bits), kind="stable")
    ordered = groups[order]
    return order[np.arange(len(order)) - np.searchsorted(ordered, ordered) < count]


def top_of_rows(bounds: np.ndarray, scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows and positions of each row's largest scores, in no order. Quicker than `top` when rows are long."""
    kept = [
        start + np.argpartition(scores[start:end], -count)[-count:] if end - start > count else np.arange(start, end)
        for start, end in pairwise(bounds.tolist())
    ]
    return np.repeat(np.arange(len(kept)), np.diff(bounds).clip(max=count)), np.concatenate([np.empty(0, int), *kept])


def group_max(groups: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """The largest value of each group, or 0."""
    best = np.zeros(size, values.dtype)
    np.maximum.at(best, groups, values)
    return best


def pair_key(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left.astype(np.int64) << 32) + right


def split_key(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> 32, keys & 0xFFFFFFFF


class Best:
    """For each (left, right) pair, its highest score and the position that gave it."""

    def __init__(self, left: np.ndarray, right: np.ndarray, scores: np.ndarray) -> None:
        keys = pair_key(left, right)
        order = np.argsort(keys, kind="stable")
        is_first = np.diff(keys[order], prepend=-1 << 62) != 0
        run = np.cumsum(is_first) - 1
        highest = order[scores[order] == np.maximum.reduceat(scores[order], np.flatnonzero(is_first))[run]]
        self.positions = highest[np.diff(keys[highest], prepend=-1 << 62) != 0]
        self._keys = np.append(keys[self.positions], np.iinfo(np.int64).max)
        self._scores = scores

    def position(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """-1 for a pair that is absent."""
        keys = pair_key(left, right)
        at = np.searchsorted(self._keys, keys)
        return np.append(self.positions, -1)[np.where(self._keys[at] == keys, at, -1)]

    def score(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return pick(self._scores, self.position(left, right))


def pick(values: np.ndarray, positions: np.ndarray, absent: float = 0) -> np.ndarray:
    """`values[positions]`, where position -1 means absent."""
    return np.append(values, [absent])[positions]


def incidence(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """Ones where a pair occurs, however often."""
    matrix = sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)
    matrix.data[:] = 1
    return matrix


def entries(matrix: sparse.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    matrix.sort_indices()
    return matrix[rows, columns] if len(rows) else np.zeros(0)
