"""Lists of different lengths that are stored flat, and the NumPy idioms for working on them."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Where each of consecutive runs starts, and where the last ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`arange(start, start + length)` for each pair, joined."""
    offsets = offsets_of(lengths)
    joined = np.repeat(starts - offsets[:-1], lengths)
    joined += np.arange(offsets[-1])
    return joined


def blocks(sizes: np.ndarray, total: int) -> list[np.ndarray]:
    """Runs of consecutive rows whose sizes add up to about `total`. Working by block bounds the memory."""
    block = np.cumsum(sizes) // total
    return np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(block)) + 1) if len(sizes) else []


@dataclass(frozen=True)
class Ragged:
    """Lists of integers: list i is `values[offsets[i]:offsets[i + 1]]`."""

    offsets: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, lists: list) -> Self:
        values = np.concatenate([np.zeros(0), *lists]).astype(np.int64)
        return cls(offsets_of(np.array([len(each) for each in lists], np.int64)), values)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def owners(self) -> np.ndarray:
        """The list that each value is in."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def take(self, rows: np.ndarray) -> Self:
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        return type(self)(offsets_of(lengths), self.values[ranges(starts, lengths)])

    def matrix(self, width: int) -> sparse.csr_array:
        """Counts: a row for each list, a column for each value."""
        ones = np.ones(len(self.values), np.float32)
        return sparse.csr_array((ones, self.values, self.offsets), shape=(len(self), width), copy=True)


def spans(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For every position of every range: the number of its range, and the position."""
    return np.repeat(np.arange(len(starts)), ends - starts), ranges(starts, ends - starts)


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
    """One integer for each pair, which sorts as the pairs do. `split_key` undoes it."""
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
        """0 for a pair that is absent."""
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
    """`matrix[rows, columns]`, also for no rows."""
    matrix.sort_indices()
    return matrix[rows, columns] if len(rows) else np.zeros(0)
