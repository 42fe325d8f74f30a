"""Predicts the categories of diagnosis at each person's next visit, into `next_prediction`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from omop_gram.gram import checkpoint
from omop_gram.gram.settings import named
from omop_gram.job.hierarchy import ensure_hierarchy
from omop_gram.progress import step
from omop_gram.study.definition import Study
from omop_gram.study.evaluation.accuracy import accuracies, by_group
from omop_gram.study.evaluation.metrics import interval
from omop_gram.study.models.search import random_search
from omop_gram.study.next_visit import NextVisitStudy
from omop_gram.terminology.placing import Kind
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.results.tables.prediction import NEXT_METRIC, NEXT_PREDICTION
from omop_gram.warehouse.studies.reading import read_source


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
    """Trains, tests beside two baselines, and stores the ten likeliest CCS categories of everyone alive.

    Args:
        method: "default", or one of the GRAM paper's seven models.
        preset: The sizes and optimiser: "default", or one of the paper's.
        hierarchy: Where codes get their ancestors.
        members: Networks in the ensemble; by default one.
        max_epochs: Training stops earlier when validation stops improving.
        search: How many random settings to try.
        seed: Of the split and of training.
        checkpoints: A folder that keeps each epoch, so that a killed run resumes.

    Example:
        predict_next(warehouse).predictions.query("rank == 1")
    """
    settings = named(method, preset, members=1 if members is None else members, max_epochs=max_epochs)
    folder = Path(checkpoints) if checkpoints else None
    with warehouse.results.run("predict-next") as run:
        study = next_visit_study(warehouse, hierarchy, seed)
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
            predictions = pd.concat(model.likeliest())
            predictions = predictions.sort_values(["person_id", "rank"], ignore_index=True)
            predictions["label_name"] = predictions.label.map(study.label_names)
        run.replace(NEXT_PREDICTION, predictions)
        run.replace(NEXT_METRIC, metrics)
    if folder:
        checkpoint.clear(folder)
    return PredictedNext(predictions, metrics)


def next_visit_study(warehouse: Warehouse, hierarchy: Kind, seed: int) -> NextVisitStudy:
    source = read_source(warehouse, ensure_hierarchy(warehouse, hierarchy), Study())
    return NextVisitStudy.of(source, ensure_hierarchy(warehouse) if hierarchy != "ccs" else source.ancestors, seed)
