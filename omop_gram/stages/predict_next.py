"""Predicts the categories of diagnosis at each person's next visit, into `next_prediction`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from omop_gram.gram import checkpoint
from omop_gram.gram.settings import named
from omop_gram.hierarchy.placing import Kind
from omop_gram.progress import step
from omop_gram.stages.study_source import next_visit_study
from omop_gram.study.accuracy import accuracies, by_group
from omop_gram.study.metrics import interval
from omop_gram.study.next_visit import NextVisitModel
from omop_gram.study.records import NEVER, as_dates
from omop_gram.study.search import random_search
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.prediction_tables import NEXT_METRIC, NEXT_PREDICTION

TOP = 10


@dataclass(frozen=True)
class PredictedNext:
    predictions: pd.DataFrame
    metrics: pd.DataFrame

    def summary(self) -> dict[str, Any]:
        overall = self.metrics[(self.metrics.metric == "pooled_accuracy@5") & (self.metrics.label_group == "all")]
        best, ours = overall.model[overall.value.idxmax()], overall.model.iloc[0]
        return {
            **{metric: by_group(self.metrics, metric) for metric in ("accuracy@20", "pooled_accuracy@5")},
            "verdict": ("The model is" if best == ours else f"The baseline '{best}' is")
            + " best on pooled accuracy@5.",
            "scored": self.predictions.person_id.nunique(),
        }


def predict_next(
    warehouse: Warehouse,
    *,
    method: str = "default",
    preset: str = "default",
    hierarchy: Kind = "ccs",
    members: int | None = None,
    max_epochs: int | None = None,
    search: int = 0,
    seed: int = 0,
    checkpoints: str | Path | None = None,
) -> PredictedNext:
    """Trains, tests beside two baselines, and stores the ten likeliest CCS categories of everyone alive."""
    settings = named(method, preset, members=1 if members is None else members, max_epochs=max_epochs)
    folder = Path(checkpoints) if checkpoints else None
    with warehouse.results.run("predict-next") as run:
        study, names = next_visit_study(warehouse, hierarchy, seed)
        settings = random_search(
            settings, search, seed, lambda drawn: study.train(drawn, seed, checkpoints=folder).ensemble.validation_loss
        )
        model = study.train(settings, seed, checkpoints=folder)
        with step("Testing it beside the baselines"):
            metrics = pd.DataFrame(
                {"model": name, "metric": metric, "label_group": group, **interval(values)}
                for name, scorer in ({method: model} | study.baselines()).items()
                for (metric, group), values in accuracies(study, scorer, settings.max_visits).items()
            )
        with step("Scoring"):
            predictions = pd.concat(_likeliest(model))
            predictions = predictions.sort_values(["person_id", "rank"], ignore_index=True)
            predictions["label_name"] = predictions.label.map(names)
        run.replace(NEXT_PREDICTION, predictions)
        run.replace(NEXT_METRIC, metrics)
    if folder:
        checkpoint.clear(folder)
    return PredictedNext(predictions, metrics)


def _likeliest(model: NextVisitModel) -> Iterator[pd.DataFrame]:
    study = model.study
    for batch, probabilities in model(study.sequences.latest(model.settings.max_visits)):
        last = probabilities[batch.last.cpu().numpy()]
        top = np.argsort(-last, 1, kind="stable")[:, :TOP]
        people = study.everyone.iloc[batch.rows.repeat(top.shape[1])]
        rows = {"person_id": people.person_id.to_numpy(), "index_date": as_dates(people.day)}
        rows |= {"rank": np.tile(np.arange(top.shape[1]) + 1, len(top))}
        rows |= {"label": pd.Categorical.from_codes(top.ravel(), study.labels)}
        rows |= {"probability": np.take_along_axis(last, top, 1).ravel().astype(float)}
        yield pd.DataFrame(rows)[study.records.people.death.to_numpy()[people.person] == NEVER]
