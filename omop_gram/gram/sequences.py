"""People's histories of visits, as the compact arrays that the model reads."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from omop_gram.ragged import Ragged, blocks, offsets_of, ranges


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
