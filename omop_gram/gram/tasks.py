"""What the network is trained to predict."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from omop_gram.gram.arrays import Ragged, Sequences, offsets_of
from omop_gram.gram.batches import Batch
from omop_gram.gram.network import Gram
from omop_gram.gram.sparse import indices


def starting_logit(labels: np.ndarray) -> float:
    """The log odds of a yes, finite even if there is none."""
    cases = labels.sum(dtype=np.float64)
    return np.log((cases + 0.5) / (len(labels) - cases + 0.5))


@dataclass(frozen=True)
class Outcome:
    """One yes or no for each history, after its last visit."""

    sequences: Sequences
    labels: np.ndarray
    outputs = 1

    def take(self, rows: np.ndarray) -> "Outcome":
        return Outcome(self.sequences.take(rows), self.labels[rows])

    def starting_bias(self) -> np.ndarray:
        return np.array([starting_logit(self.labels)])

    @cached_property
    def runs(self) -> Sequences:
        """What the GRU reads. A person's histories are all answered from one pass over the longest."""
        return self.sequences.longest()

    @cached_property
    def _histories_of_run(self) -> Ragged:
        run = np.searchsorted(self.runs.starts, self.sequences.starts)
        return Ragged(offsets_of(np.bincount(run)), np.argsort(run, kind="stable"))

    def loss(self, network: Gram, batch: Batch) -> Tensor:
        """Scaled so that its mean over runs is the mean over histories."""
        histories = self._histories_of_run.take(batch.rows)
        rows = histories.values
        last = indices(batch.first_at[self.sequences.lengths[rows] - 1] + histories.owners, network.device)
        context = torch.from_numpy(self.sequences.context[rows]).to(network.device, non_blocking=True)
        logits = network.after(network.states(batch).index_select(0, last), context)[:, 0]
        labels = torch.from_numpy(self.labels[rows]).to(logits, non_blocking=True)
        total = torch.nn.functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum")
        return total * (len(self.runs) / len(self.sequences) / len(batch.rows))


@dataclass(frozen=True)
class NextVisit:
    """After each visit, the labels of the one that follows. So each history stops short of its person's last visit."""

    sequences: Sequences
    labels: Ragged  # of each visit, without repeats
    outputs: int

    def take(self, rows: np.ndarray) -> "NextVisit":
        return NextVisit(self.sequences.take(rows), self.labels, self.outputs)

    @property
    def runs(self) -> Sequences:
        return self.sequences

    def label_counts(self) -> np.ndarray:
        return np.bincount(self.labels.take(self.sequences.visits_used() + 1).values, minlength=self.outputs)

    def starting_bias(self) -> np.ndarray:
        logarithms = np.log(self.label_counts() + 0.5)
        return logarithms - logarithms.mean()

    def loss(self, network: Gram, batch: Batch) -> Tensor:
        """Binary cross-entropy of the softmax, averaged over a history's visits and then over histories."""
        log_present = network.after_each_visit(batch).log_softmax(1)
        log_absent = (log_present.exp() * -(1 - torch.finfo(log_present.dtype).eps)).log1p()  # finite at certainty
        shares = 1 / (self.sequences.lengths[batch.rows][batch.history] * len(batch.rows))
        weights = torch.from_numpy(shares).to(log_present, non_blocking=True)
        labels = self.labels.take(batch.visits + 1)
        visit, label = indices(labels.owners, network.device), indices(labels.values, network.device)
        corrections = log_present[visit, label] - log_absent[visit, label]
        return -(log_absent.sum(1) @ weights + corrections @ weights[visit])


Task = Outcome | NextVisit
