"""A committee of small networks that choose one item from each list.

The gradients and Adam are written out in NumPy, and tested against torch's, because `map-labs` trains at every site
that has mapped codes. With torch that training takes 1.5 CPU seconds in place of 0.9, after 4 seconds of imports.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

ABSENT = -30.0  # The score of the padding in a short list.
_BATCH = 128
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.99, 1e-6  # Adam's.


@dataclass(frozen=True)
class Lists:
    """The first item of each list stands for "none of these"."""

    features: np.ndarray  # list x item x feature
    present: np.ndarray  # list x item
    right: np.ndarray  # list x item: the answer
    near: np.ndarray  # list x item: the answer and those as good as it
    weight: np.ndarray  # list
    strictness: np.ndarray  # list: how much of the loss is about the answer itself, the rest being about `near`

    @classmethod
    def joined(cls, parts: list[Lists]) -> Lists:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.weight)


@dataclass(frozen=True)
class Network:
    """Each member scores an item by a linear term plus one hidden layer of rectified units."""

    direct: np.ndarray  # feature x member
    inner: np.ndarray  # feature x (member * unit)
    bias: np.ndarray  # member * unit
    outer: np.ndarray  # member x unit

    @classmethod
    def untrained(cls, features: int, members: int, units: int) -> Network:
        normal = np.random.default_rng(0).normal
        parts = (
            np.zeros((features, members)),
            normal(0, 0.25, (features, members * units)),
            normal(0, 0.1, members * units),
            normal(0, 0.1, (members, units)),
        )
        return cls(*(part.astype(np.float32) for part in parts))

    def scores(self, features: np.ndarray) -> np.ndarray:
        """The members' mean score for each row of features."""
        rows = features.reshape(-1, len(self.direct))
        total = rows @ self.direct.sum(axis=1) + self._hidden(rows) @ self.outer.ravel()
        return (total / len(self.outer)).reshape(features.shape[:-1])

    def _hidden(self, rows: np.ndarray) -> np.ndarray:
        hidden = rows @ self.inner
        hidden += self.bias
        return np.maximum(hidden, 0, out=hidden)

    def gradients(self, lists: Lists, chosen: np.ndarray) -> list[np.ndarray]:
        """Of each member's loss: a mix of the cross-entropies for the answer and for its near misses together."""
        rows = lists.features[chosen].reshape(-1, len(self.direct))
        hidden, spread = self._hidden(rows), block_diag(*self.outer).T  # Each member reads only its own units.
        scores = rows @ self.direct + hidden @ spread
        scores = np.where(lists.present[chosen, :, None], scores.reshape(len(chosen), -1, scores.shape[1]), -1e4)
        odds = np.exp((scores - scores.max(axis=1, keepdims=True)).clip(-25))  # Subnormal numbers are slow.
        strictness = lists.strictness[chosen, None, None].astype(np.float32)
        # By a score, the slope of log(sum of some items' odds) is that item's share of the sum.
        error = np.zeros_like(odds)
        for share, counted in ((1, lists.present), (-strictness, lists.right), (strictness - 1, lists.near)):
            part = odds * counted[chosen, :, None]
            error += share * part / part.sum(axis=1, keepdims=True)
        error = error.reshape(len(rows), -1) / len(chosen)
        back = error @ spread.T
        back *= hidden > 0
        members = np.arange(len(self.outer))
        outer = (error.T @ hidden).reshape(len(members), *self.outer.shape)[members, members]
        return [rows.T @ error, rows.T @ back, back.sum(axis=0), outer]

    def trained(self, lists: Lists, *, steps: int, pull: float, towards_self: bool, rate: float = 0.01) -> Network:
        """Adam, with the weights pulled towards zero, or towards what they are now. The rate falls from halfway."""
        start = list(vars(self).values())
        weights = [part.copy() for part in start]
        network = Network(*weights)
        means, squares = ([np.zeros_like(part) for part in start] for _ in range(2))
        random, chances = np.random.default_rng(0), lists.weight / lists.weight.sum()
        for step, chosen in enumerate(random.choice(len(lists), (steps, min(_BATCH, len(lists))), p=chances), 1):
            size = rate * min(1, 2 * (1 - (step - 1) / steps)) * np.sqrt(1 - _BETA_2**step) / (1 - _BETA_1**step)
            gradients = network.gradients(lists, chosen)
            for part, first, gradient, mean, square in zip(weights, start, gradients, means, squares, strict=True):
                gradient += pull * (part - first if towards_self else part)
                mean += (1 - _BETA_1) * (gradient - mean)
                square += (1 - _BETA_2) * (gradient**2 - square)
                part -= np.float32(size) * mean / (np.sqrt(square) + _EPSILON)
        return network
