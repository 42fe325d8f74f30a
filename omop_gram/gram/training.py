"""Training with early stopping."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from omop_gram.errors import OmopGramError
from omop_gram.gram.batches import Batch, ordered_rows, similar_rows
from omop_gram.gram.checkpoint import Checkpoint
from omop_gram.gram.kernels import threads_for, tuned_for_training
from omop_gram.gram.model import Gram
from omop_gram.gram.settings import ModelSettings
from omop_gram.gram.tasks import Loss, Task
from omop_gram.ragged import Ragged

_RESIDENT_PAIRS = {"cpu": 10_000_000, "cuda": 200_000_000}  # up to which a device keeps its prepared batches


@dataclass(frozen=True)
class Epoch:
    training_loss: float
    validation_loss: float


def best_device() -> torch.device:
    """A GPU where PyTorch sees one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Trainer:
    """One network and its optimiser. `ancestors` lists each code's nodes; `basic` starts their embeddings."""

    def __init__(
        self, task: Task, ancestors: Ragged, settings: ModelSettings, seed: int, basic: np.ndarray | None = None
    ) -> None:
        self.task, self.ancestors, self.settings, self.seed = task, ancestors, settings, seed
        widths = task.sequences.visit_context.shape[1], task.sequences.context.shape[1]
        with _seeded(seed), torch.no_grad():
            network = Gram(settings, int(ancestors.values.max(initial=0)) + 1, task.outputs, *widths)
            network.output.bias.copy_(torch.from_numpy(task.starting_bias()))
            if basic is not None:
                network.basic.copy_(torch.from_numpy(basic))
            network.basic[0] = 0  # Node 0 is for codes that cannot be read, which training may never meet.
        self.network = network.to(best_device()).eval()
        self._optimiser = _optimiser(self.network, settings)
        self._rows = similar_rows(task.runs.lengths, settings.batch, np.random.default_rng(seed))

    def fit(self, validation: Task, checkpoints: Path | None = None) -> list[Epoch]:
        """Trains until the validation loss stops falling, and leaves the network as it was at its best.

        With a folder of `checkpoints`, it carries on from the last epoch that an equal call finished.
        """
        weights = self.network.state_dict()  # These tensors are the network's own, and change as it trains.
        best, losses = deepcopy(weights), []
        inputs = (self.task, validation, self.ancestors, self.settings, self.seed, list(weights.values()))
        checkpoint = Checkpoint(checkpoints, inputs) if checkpoints else None
        if checkpoint and (saved := checkpoint.read()):
            latest, optimiser, best, losses = saved
            self.network.load_state_dict(latest)
            self._optimiser.load_state_dict(optimiser)
        while len(losses) < self.settings.max_epochs and _since_best(losses) < self.settings.patience:
            losses.append((self.epoch(len(losses)), self.loss(validation)))
            if not _since_best(losses):
                best = deepcopy(weights)
            if checkpoint:
                checkpoint.save((weights, self._optimiser.state_dict(), best, losses))
        self.network.load_state_dict(best)
        return [Epoch(*pair) for pair in losses]

    def epoch(self, number: int = 0) -> float:
        """One pass over the training histories, with no wait for the device within it. Returns their mean loss."""
        self.network.train()
        total = torch.zeros((), device=self.network.device)
        random = np.random.default_rng([self.seed, number])
        with _seeded(int(random.integers(2**62))), tuned_for_training(self.settings.hidden):
            for batch in random.permutation(len(self._rows)).tolist():
                loss_of = self._resident[batch] if self._resident else self._prepared(self.task, self._rows[batch])
                loss = loss_of(self.network)
                loss.backward()
                self._optimiser.step()
                self._optimiser.zero_grad()
                total += loss.detach() * len(self._rows[batch])
        self.network.eval()
        return _finite(total.item() / len(self.task.runs))

    @torch.no_grad()
    def loss(self, task: Task) -> float:
        with threads_for(self.settings.hidden):
            batches = ordered_rows(task.runs.lengths)
            total = sum(self._prepared(task, rows)(self.network) * len(rows) for rows in batches)
        return _finite(float(total) / len(task.runs))

    @cached_property
    def _resident(self) -> list[Loss]:
        """Every batch, if the device has room."""
        fits = self.task.runs.pairs(self.ancestors).sum() <= _RESIDENT_PAIRS[self.network.device.type]
        return [self._prepared(self.task, rows) for rows in self._rows] if fits else []

    def _prepared(self, task: Task, rows: np.ndarray) -> Loss:
        return task.loss(Batch(task.runs, self.ancestors, rows, self.network.device))


def _optimiser(network: Gram, settings: ModelSettings) -> torch.optim.Optimizer:
    """With L2 on every matrix but the GRU's. The decay is the gradient of `l2` times the sum of squares."""
    penalised: list[torch.Tensor] = []
    free: list[torch.Tensor] = []
    for name, value in network.named_parameters():
        (penalised if value.ndim > 1 and not name.startswith("gru.") else free).append(value)
    groups: list[dict] = [{"params": penalised, "weight_decay": 2 * settings.l2}, {"params": free}]
    if settings.optimiser == "adam":
        return torch.optim.Adam(groups, settings.learning_rate, fused=True)
    return torch.optim.Adadelta(groups, settings.learning_rate, rho=0.95, foreach=True)


def _since_best(losses: list[tuple[float, float]]) -> int:
    return len(losses) - 1 - int(np.argmin([validation for _, validation in losses])) if losses else 0


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Leaves the caller's random state alone."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


def _finite(loss: float) -> float:
    if not math.isfinite(loss):
        raise OmopGramError("Training stopped because the loss is no longer finite. Try a lower learning rate.")
    return loss
