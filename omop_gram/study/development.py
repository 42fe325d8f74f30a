"""Trains a study's model and tests it, beside the baselines and the model that it would replace."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from omop_gram.gram.settings import Settings
from omop_gram.progress import step
from omop_gram.study.data.population import Population
from omop_gram.study.data.records import NEVER
from omop_gram.study.evaluation.card import model_card
from omop_gram.study.evaluation.promotion import is_worse, require_comparable
from omop_gram.study.experiment import Experiment
from omop_gram.study.models.baselines import BASELINES
from omop_gram.study.models.risk_model import Sample
from omop_gram.study.models.saved_model import Origin, SavedModel

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    population: Population
    test: Sample
    risks: Mapping[str, np.ndarray]  # each model's, of the test entries
    metrics: pd.DataFrame
    card: pd.DataFrame
    learning_curve: pd.DataFrame = field(default_factory=pd.DataFrame)


@dataclass(frozen=True)
class Developed:
    model: SavedModel  # the one that scores
    evaluation: Evaluation | None = None  # of the new one
    against_current: pd.DataFrame = field(default_factory=pd.DataFrame)
    replaced: bool = False


def looks_like_heart_failure(study: Experiment) -> bool:
    """An outcome cohort is taken for heart failure if most cases get its codes and hardly anyone had them before."""
    entries = study.cohort.entries
    diagnosed = replace(study.source, outcomes=study.source.heart_failure).first_outcome("known")[entries.person]
    most_get_it = (diagnosed < NEVER)[entries.label].sum() > entries.label.sum() / 2
    return bool(most_get_it and (diagnosed <= entries.day).sum() < len(entries) / 100)


def develop(
    study: Experiment,
    origin: Origin,
    settings: Settings,
    trials: int,
    checkpoints: Path | None,
    current: SavedModel | None,
) -> Developed:
    if current:
        require_comparable(current.origin, origin)
    risk, learning_curve = study.train(settings, trials, checkpoints)
    model, test = SavedModel(risk, origin), study.test
    with step("Testing it beside the baselines"):
        risks = {origin.method: risk.risks(test.histories)}
        risks |= {name: fit(study.baseline_training, test.histories, study.seed) for name, fit in BASELINES.items()}
        metrics = study.evaluate(risks, test)
        if study.design.case_control:
            metrics = pd.concat([metrics, study.evaluate_matched(risk, origin.method)], ignore_index=True)
    card = model_card(model, origin, study.source.described, test, study.training, metrics)
    population = study.matched if study.design.case_control else study.cohort
    evaluation = Evaluation(population, test, risks, metrics, card, learning_curve)
    if not current:
        return Developed(model, evaluation, replaced=True)
    both = {"retrained": risks[origin.method], "current": current.risk.risks(test.histories)}
    compared = study.evaluate_on_unseen(both)
    if stays := is_worse(compared):
        log.warning("The retrained model is worse than the current one, which stays and scores.")
    return Developed(current if stays else model, evaluation, compared, replaced=not stays)
