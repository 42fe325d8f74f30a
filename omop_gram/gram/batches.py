"""Batches without padding, which hold only the codes and ancestors that they use."""

import numpy as np
import torch

from omop_gram.gram.kernels import Pattern, indices, pair_halves
from omop_gram.gram.sequences import Sequences
from omop_gram.ragged import Ragged, blocks, offsets_of, ranges

SCORING_VISITS = 8192  # in one batch, which bounds the memory that scoring takes


class Codes:
    """Some codes, and a pair for each code with itself or an ancestor. A code's first pair is its own node."""

    def __init__(self, ancestors: Ragged, device: torch.device) -> None:
        nodes, local = _renumber(ancestors.values)
        owners, self.count = ancestors.owners, len(ancestors)
        self.nodes = indices(nodes, device)
        self.pair_code = indices(owners, device)
        self.pairs_of_code = Pattern(Ragged(ancestors.offsets, local), len(nodes), device)
        self.halves_of_pair = pair_halves(local[ancestors.offsets[owners]], local, len(nodes), device)


class Batch:
    """Histories, longest first, with their visits packed by time: every first visit, then every second..."""

    def __init__(self, sequences: Sequences, ancestors: Ragged, rows: np.ndarray, device: torch.device) -> None:
        self.device = device
        self.rows = rows[np.argsort(-sequences.lengths[rows], kind="stable")]
        lengths = sequences.lengths[self.rows]
        sizes = np.searchsorted(-lengths, -np.arange(lengths[0]))
        self.sizes: list[int] = sizes.tolist()  # histories still running at each time
        self.history = ranges(np.zeros_like(sizes), sizes)  # of each packed visit, as a position in `rows`
        self.visits = sequences.starts[self.rows][self.history] + np.repeat(np.arange(len(sizes)), sizes)
        self.first_at = offsets_of(sizes)  # the first packed visit of each time
        self.last = indices(self.first_at[lengths - 1] + np.arange(len(rows)), device)

        self.entries = sequences.visits.take(self.visits)
        codes, local = _renumber(self.entries.values)
        self.codes = Codes(ancestors.take(codes), device)
        self.codes_of_visit = Pattern(Ragged(self.entries.offsets, local), len(codes), device)
        self.visit_context = self.numbers(sequences.visit_context[self.visits])
        self.context = self.numbers(sequences.context[self.rows])

    def numbers(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array.astype(np.float32)).to(self.device, non_blocking=True)


def _renumber(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse, for small integers and without a sort."""
    present = np.bincount(values) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[values]


def similar_rows(lengths: np.ndarray, size: int, random: np.random.Generator) -> list[np.ndarray]:
    """Batches of similar lengths, since the GRU takes as many steps as the longest."""
    order = np.lexsort((random.random(len(lengths)), lengths))
    return np.array_split(order, -(-len(order) // size))


def ordered_rows(lengths: np.ndarray) -> list[np.ndarray]:
    """Batches of about SCORING_VISITS visits."""
    order = np.argsort(lengths, kind="stable")
    return [order[block] for block in blocks(lengths[order], SCORING_VISITS)]
