"""A random search over the networks' sizes and regularisation, judged by validation loss."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from omop_gram.gram.settings import ModelSettings

log = logging.getLogger(__name__)


def random_search(
    start: ModelSettings, trials: int, seed: int, loss_of: Callable[[ModelSettings], float]
) -> ModelSettings:
    """The best of `start` and `trials` draws around it. Each is judged by a single network, so that it is cheap."""
    if not trials:
        return start
    random = np.random.default_rng(seed)
    candidates = [start, *(_drawn(start, random) for _ in range(trials))]
    losses = [loss_of(replace(settings, members=1, linear_path=False)) for settings in candidates]
    log.info("The search took the validation loss from %.4f to %.4f", losses[0], min(losses))
    return candidates[int(np.argmin(losses))]


def _drawn(start: ModelSettings, random: np.random.Generator) -> ModelSettings:
    """The paper's presets draw from the paper's sizes."""
    sizes = (100, 200, 300, 400, 500) if start.embedding >= 100 else (16, 32, 48, 64, 96, 128)
    embedding, hidden, attention = random.choice(sizes, 3).tolist()
    l2, dropout = float(10 ** random.uniform(-5, -2)), float(random.choice([0, 0.2, 0.4, 0.6, 0.8]))
    return replace(start, embedding=embedding, hidden=hidden, attention=attention, l2=l2, dropout=dropout)
