"""Trains one network on each fold, from the same vocabulary and starting embeddings."""

from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from omop_gram.gram.glove import starting_embeddings
from omop_gram.gram.model import Gram
from omop_gram.gram.settings import ModelSettings
from omop_gram.gram.tasks import Task
from omop_gram.gram.training import Trainer
from omop_gram.progress import bar
from omop_gram.ragged import Ragged
from omop_gram.study.data.splits import Fold


@dataclass(frozen=True)
class Ensemble:
    networks: list[Gram]
    learning_curve: pd.DataFrame

    @property
    def validation_loss(self) -> float:
        return float(self.learning_curve.groupby("member").validation_loss.min().mean())


def train_ensemble(
    task: Task,
    ancestors: Ragged,
    settings: ModelSettings,
    folds: list[Fold],
    seed: int,
    checkpoints: Path | None = None,
) -> Ensemble:
    basic = None
    if settings.glove:
        visits = task.sequences.visits.take(task.sequences.visits_used())
        basic = starting_embeddings(visits, ancestors, settings.embedding, seed)
    networks, curve = [], []
    with bar(f"Training on {len(task.sequences):,} histories", len(folds)) as advance:
        for member, (training, validation) in enumerate(folds):
            trainer = Trainer(task.take(training), ancestors, settings, seed * 1000 + member, basic)
            epochs = trainer.fit(task.take(validation), checkpoints)
            curve += [{"member": member + 1, "epoch": number, **asdict(each)} for number, each in enumerate(epochs, 1)]
            networks.append(trainer.network)
            advance()
    return Ensemble(networks, pd.DataFrame(curve))
