"""What the network is trained to predict."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from omop_gram.gram.batches import Batch
from omop_gram.gram.kernels import indices
from omop_gram.gram.model import Gram
from omop_gram.gram.sequences import Sequences
from omop_gram.ragged import Ragged, offsets_of

Loss = Callable[[Gram], Tensor]  # of one batch, whose arrays are all on the device already


def starting_logit(labels: np.ndarray) -> float:
    """The log odds of a yes, finite even if there is none."""
    cases = labels.sum(dtype=np.float64)
    return np.log((cases + 0.5) / (len(labels) - cases + 0.5))


@dataclass(frozen=True)
class Outcome:
    """One yes or no for each history, after its last visit."""

    sequences: Sequences
    labels: np.ndarray
    unseen: np.ndarray | None = None  # of each censored history, the share of its risk that fell after it was lost
    outputs = 1

    def take(self, rows: np.ndarray) -> "Outcome":
        return Outcome(self.sequences.take(rows), self.labels[rows], None if self.unseen is None else self.unseen[rows])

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

    def loss(self, batch: Batch) -> Loss:
        """Scaled so that its mean over runs is the mean over histories."""
        histories = self._histories_of_run.take(batch.rows)
        rows = histories.values
        last = indices(batch.first_at[self.sequences.lengths[rows] - 1] + histories.owners, batch.device)
        context, labels = batch.numbers(self.sequences.context[rows]), batch.numbers(self.labels[rows])
        log_unseen = None if self.unseen is None else batch.numbers(self.unseen[rows]).log()
        scale = len(self.runs) / len(self.sequences) / len(batch.rows)

        def loss_of(network: Gram) -> Tensor:
            logits = network.after(network.states(batch).index_select(0, last), context)[:, 0]
            total = binary_cross_entropy_with_logits(logits, labels.to(logits.dtype), reduction="sum")
            return scale * (total if log_unseen is None else total - softplus(logits + log_unseen).sum())

        return loss_of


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

    def loss(self, batch: Batch) -> Loss:
        """Equation (5): binary cross-entropy of the softmax, averaged over a history's visits, then over histories."""
        shares = 1 / (self.sequences.lengths[batch.rows][batch.history] * len(batch.rows))
        labels = self.labels.take(batch.visits + 1)
        present = indices(labels.owners * self.outputs + labels.values, batch.device)
        of_visit, of_label = batch.numbers(shares), batch.numbers(shares[labels.owners])

        def loss_of(network: Gram) -> Tensor:
            log_present = network.after_each_visit(batch).log_softmax(1)
            below_one = 1 - torch.finfo(log_present.dtype).eps  # which keeps the loss finite at certainty
            log_absent = (log_present.exp() * -below_one).log1p()
            corrections = (log_present - log_absent).view(-1).index_select(0, present)
            return -((log_absent.sum(1) * of_visit).sum() + (corrections * of_label).sum())

        return loss_of


Task = Outcome | NextVisit
