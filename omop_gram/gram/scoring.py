"""Reading trained networks, a batch at a time."""

from collections.abc import Iterator

import numpy as np
import torch

from omop_gram.gram.arrays import Ragged, Sequences
from omop_gram.gram.batches import Batch, Codes, ordered_rows
from omop_gram.gram.network import Gram

_CPU = torch.device("cpu")


def batches(sequences: Sequences, ancestors: Ragged, device: torch.device = _CPU) -> Iterator[Batch]:
    return (Batch(sequences, ancestors, rows, device) for rows in ordered_rows(sequences.lengths))


@torch.no_grad()
def outcome_logits(networks: list[Gram], sequences: Sequences, ancestors: Ragged) -> np.ndarray:
    """For each history, the networks' mean logit."""
    logits = np.empty(len(sequences))
    for batch in batches(sequences, ancestors, networks[0].device):
        logits[batch.rows] = _mean([network.after_last_visit(batch)[:, 0] for network in networks])
    return logits


@torch.no_grad()
def next_visit_probabilities(networks: list[Gram], batch: Batch) -> np.ndarray:
    """(packed visits, labels): the networks' mean softmax."""
    return _mean([network.after_each_visit(batch).softmax(1) for network in networks])


def code_effects(networks: list[Gram], batch: Batch) -> np.ndarray:
    """What each of `batch.entries` adds to its history's mean logit: integrated gradients, by the midpoint rule."""
    presence = torch.full((len(batch.entries.values),), 0.5, device=networks[0].device, requires_grad=True)
    totals = (network.after_last_visit(batch, presence).sum() for network in networks)
    return _mean([torch.autograd.grad(total, presence)[0] for total in totals])


@torch.no_grad()
def representations(networks: list[Gram], ancestors: Ragged) -> tuple[np.ndarray, np.ndarray]:
    """Each code's g in the first network, as the others have axes of their own; and the mean attention of each pair."""
    codes = Codes(ancestors, networks[0].device)
    each = [network.represent(codes) for network in networks]
    attentions = [torch.ones(len(ancestors.values)) if attention is None else attention for _, attention in each]
    return each[0][0].cpu().numpy(), _mean(attentions)


def _mean(values: list[torch.Tensor]) -> np.ndarray:
    return torch.stack(values).mean(0).cpu().numpy()
