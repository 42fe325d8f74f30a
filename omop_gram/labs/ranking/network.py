"""A committee of small networks that choose one item from each list. NumPy alone, so that a site can train it too."""

from dataclasses import dataclass

import numpy as np

ABSENT = -30.0  # The score of the padding in a short list.
_BATCH = 128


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
        return self._forward(features.reshape(-1, len(self.direct)))[1].mean(axis=1).reshape(features.shape[:-1])

    def _forward(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hidden = rows @ self.inner
        hidden += self.bias
        np.maximum(hidden, 0, out=hidden)
        return hidden, rows @ self.direct + hidden @ self._spread()

    def _spread(self) -> np.ndarray:
        """`outer` as a block-diagonal matrix: each member reads only its own units."""
        members, units = self.outer.shape
        return np.repeat(np.eye(members, dtype=np.float32), units, axis=0) * self.outer.reshape(-1, 1)

    def gradients(self, lists: Lists, chosen: np.ndarray) -> list[np.ndarray]:
        """Of each member's loss: a mix of the cross-entropies for the answer and for its near misses together."""
        rows = lists.features[chosen].reshape(-1, len(self.direct))
        hidden, scores = self._forward(rows)
        scores = np.where(lists.present[chosen, :, None], scores.reshape(len(chosen), -1, scores.shape[1]), -1e4)
        odds = np.exp((scores - scores.max(axis=1, keepdims=True)).clip(-25))  # Subnormal numbers are slow.
        strictness = lists.strictness[chosen, None, None].astype(np.float32)
        error = np.zeros_like(odds)
        for share, counted in ((1, lists.present), (-strictness, lists.right), (strictness - 1, lists.near)):
            part = odds * counted[chosen, :, None]
            error += share * part / part.sum(axis=1, keepdims=True)
        error = error.reshape(len(rows), -1) / len(chosen)
        back = error @ self._spread().T
        back *= hidden > 0
        members = np.arange(len(self.outer))
        outer = (error.T @ hidden).reshape(len(members), *self.outer.shape)[members, members]
        return [rows.T @ error, rows.T @ back, back.sum(axis=0), outer]

    def trained(self, lists: Lists, *, steps: int, rate: float, pull: float, towards_self: bool) -> Network:
        """Adam, with the weights pulled towards zero, or towards what they are now."""
        start = list(vars(self).values())
        weights = [part.copy() for part in start]
        network = Network(*weights)
        means, squares = ([np.zeros_like(part) for part in start] for _ in range(2))
        random, chances = np.random.default_rng(0), lists.weight / lists.weight.sum()
        for step, chosen in enumerate(random.choice(len(lists), (steps, min(_BATCH, len(lists))), p=chances), 1):
            size = rate * min(1, 2 * (1 - (step - 1) / steps)) * np.sqrt(1 - 0.99**step) / (1 - 0.9**step)
            gradients = network.gradients(lists, chosen)
            for part, first, gradient, mean, square in zip(weights, start, gradients, means, squares, strict=True):
                gradient += pull * (part - first if towards_self else part)
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient**2 - square)
                part -= np.float32(size) * mean / (np.sqrt(square) + 1e-6)
        return network
