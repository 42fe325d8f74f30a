"""Adam and Adadelta through PyTorch's functional forms. Its optimiser classes import the compiler, which is slow."""

import torch
from torch import Tensor
from torch.optim.adadelta import adadelta
from torch.optim.adam import adam

from omop_gram.gram.network import Gram
from omop_gram.gram.settings import Settings


class Optimiser:
    def __init__(self, network: Gram, settings: Settings) -> None:
        penalised = [
            value for name, value in network.named_parameters() if not name.startswith("gru.") and value.ndim > 1
        ]
        free = [value for value in network.parameters() if all(value is not other for other in penalised)]
        # The gradient of l2 times the sum of squares.
        self._groups = [_Group(penalised, 2 * settings.l2, settings), _Group(free, 0.0, settings)]

    def state(self) -> list[Tensor]:
        return [each for group in self._groups for part in (*group.moments, group.steps) for each in part]

    @torch.no_grad()
    def step(self, loss: Tensor) -> None:
        loss.backward()
        for group in self._groups:
            group.step()


class _Group:
    def __init__(self, values: list, decay: float, settings: Settings) -> None:
        self.values, self.decay, self.settings = values, decay, settings
        self.moments = [[torch.zeros_like(value) for value in values] for _ in range(2)]
        self.steps = [torch.zeros((), device=value.device) for value in values]

    def step(self) -> None:
        grads = [torch.zeros_like(value) if value.grad is None else value.grad for value in self.values]
        first, second = self.moments
        shared: dict = {"lr": self.settings.learning_rate, "weight_decay": self.decay, "maximize": False}
        if self.settings.optimiser == "adam":
            rates: dict = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
            adam(self.values, grads, first, second, [], self.steps, fused=True, amsgrad=False, **rates, **shared)
        else:
            adadelta(self.values, grads, first, second, self.steps, foreach=True, rho=0.95, eps=1e-6, **shared)
        for value in self.values:
            value.grad = None
