"""Reading trained networks, a batch at a time."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch

from omop_gram.gram.batches import Batch, Codes, ordered_rows
from omop_gram.gram.kernels import threads_for
from omop_gram.gram.model import Gram
from omop_gram.gram.sequences import Sequences
from omop_gram.ragged import Ragged

_CPU = torch.device("cpu")


def batches(sequences: Sequences, ancestors: Ragged, device: torch.device = _CPU) -> Iterator[Batch]:
    return (Batch(sequences, ancestors, rows, device) for rows in ordered_rows(sequences.lengths))


@torch.no_grad()
def outcome_logits(networks: list[Gram], sequences: Sequences, ancestors: Ragged) -> np.ndarray:
    """For each history, the networks' mean logit."""
    logits = np.empty(len(sequences))
    for batch in batches(sequences, ancestors, networks[0].device):
        logits[batch.rows] = _mean_of(networks, partial(_last_logits, batch=batch))
    return logits


@torch.no_grad()
def next_visit_probabilities(networks: list[Gram], batch: Batch) -> np.ndarray:
    """(packed visits, labels): the networks' mean softmax."""
    return _mean_of(networks, lambda network: network.after_each_visit(batch).softmax(1))


def code_effects(networks: list[Gram], batch: Batch) -> np.ndarray:
    """What each of `batch.entries` adds to its history's mean logit: integrated gradients, by the midpoint rule."""
    presence = torch.full((len(batch.entries.values),), 0.5, device=networks[0].device, requires_grad=True)
    return _mean_of(networks, lambda each: torch.autograd.grad(_last_logits(each, batch, presence).sum(), presence)[0])


@torch.no_grad()
def representations(networks: list[Gram], ancestors: Ragged) -> tuple[np.ndarray, np.ndarray]:
    """Each code's g in the first network, as the others have axes of their own; and the mean attention of each pair."""
    codes = Codes(ancestors, networks[0].device)
    each = [network.represent(codes) for network in networks]
    attentions = [torch.ones(len(ancestors.values)) if attention is None else attention for _, attention in each]
    return each[0][0].cpu().numpy(), _mean(attentions)


def _last_logits(network: Gram, batch: Batch, presence: torch.Tensor | None = None) -> torch.Tensor:
    return network(batch, presence)[:, 0]


def _mean_of(networks: list[Gram], read: Callable[[Gram], torch.Tensor]) -> np.ndarray:
    with threads_for(networks[0].gru.hidden_size):
        return _mean([read(network) for network in networks])


def _mean(values: list[torch.Tensor]) -> np.ndarray:
    return torch.stack(values).mean(0).cpu().numpy()
