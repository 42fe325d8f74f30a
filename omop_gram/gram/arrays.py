"""The compact arrays that the model reads."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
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

    def take(self, rows: np.ndarray) -> "Ragged":
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        return Ragged(offsets_of(lengths), self.values[ranges(starts, lengths)])

    def matrix(self, width: int) -> sparse.csr_array:
        """Counts: a row for each list, a column for each value."""
        ones = np.ones(len(self.values), np.float32)
        return sparse.csr_array((ones, self.values, self.offsets), shape=(len(self), width), copy=True)


@dataclass(frozen=True)
class Sequences:
    """Histories, each a run of consecutive visits. Runs may overlap, so one person's histories share their visits."""

    visits: Ragged  # the codes of each visit
    visit_context: np.ndarray  # (visits, features): time since the last visit, visit type...
    starts: np.ndarray  # (histories,): the first visit
    lengths: np.ndarray  # (histories,): at least 1
    context: np.ndarray  # (histories, features): age, sex...

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, rows: np.ndarray) -> "Sequences":
        return replace(self, starts=self.starts[rows], lengths=self.lengths[rows], context=self.context[rows])

    def latest(self, count: int) -> "Sequences":
        """The last `count` visits of each history."""
        lengths = np.minimum(self.lengths, count)
        return replace(self, starts=self.starts + self.lengths - lengths, lengths=lengths)

    def longest(self) -> "Sequences":
        """Of the histories that start with the same visit, and so are one person's, the longest. Sorted by start."""
        order = np.lexsort((self.lengths, self.starts))
        return self.take(order[np.diff(self.starts[order], append=-1) != 0])

    def codes(self) -> Ragged:
        """Each history's codes, visit after visit."""
        first = self.visits.offsets[self.starts]
        counts = self.visits.offsets[self.starts + self.lengths] - first
        return Ragged(offsets_of(counts), self.visits.values[ranges(first, counts)])

    def pairs(self, ancestors: Ragged) -> np.ndarray:
        """About how many pairs of a diagnosis and an ancestor each history has, which is what takes memory."""
        codes = self.visits.offsets[self.starts + self.lengths] - self.visits.offsets[self.starts]
        return codes * -(-len(ancestors.values) // len(ancestors))

    def in_blocks(self, ancestors: Ragged) -> Iterator["Sequences"]:
        return map(self.take, blocks(self.pairs(ancestors), 2_000_000))

    def visits_used(self) -> np.ndarray:
        """Every visit that is in some history, once."""
        changes = np.zeros(len(self.visits) + 1, np.int32)
        np.add.at(changes, self.starts, 1)
        np.add.at(changes, self.starts + self.lengths, -1)
        return np.flatnonzero(changes.cumsum(out=changes))
