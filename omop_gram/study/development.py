"""Trains a study's model and tests it, beside the baselines and the model that it would replace."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from omop_gram.errors import InputError
from omop_gram.progress import step
from omop_gram.study.data import splits
from omop_gram.study.data.outcome_signs import OutcomeSigns
from omop_gram.study.data.scope import Scope
from omop_gram.study.definition import HEART_FAILURE, Study
from omop_gram.study.evaluation.backtest import backtest, replayed
from omop_gram.study.evaluation.card import model_card
from omop_gram.study.evaluation.metrics import LEAST_IN_GROUP, OWN_SCORE, evaluate
from omop_gram.study.evaluation.participants import participants
from omop_gram.study.evaluation.promotion import against_current, is_worse, require_comparable
from omop_gram.study.evaluation.tested import Evaluation, Tested
from omop_gram.study.experiment import Experiment
from omop_gram.study.models.baselines import BASELINES
from omop_gram.study.models.own_score import own_score, read_scores
from omop_gram.study.models.risk_model import RiskModel
from omop_gram.study.models.saved_model import Origin, SavedModel

log = logging.getLogger(__name__)

FEW_CASES = 500  # people with the outcome; the held-out 15% of fewer would give a vague test
FOLDS = 5
_FEW_TO_TRAIN = 200


@dataclass(frozen=True)
class Developed:
    model: SavedModel  # the one that scores
    evaluation: Evaluation | None = None  # of the new one
    learning_curve: pd.DataFrame = field(default_factory=pd.DataFrame)
    against_current: pd.DataFrame = field(default_factory=pd.DataFrame)
    replaced: bool = False


def origin_of(study: Study, experiment: Experiment) -> Origin:
    """All that is known of a model before it is trained. The held-out people have no say in it."""
    source, cohorts, training = experiment.source, study.cohorts, study.training
    entries = experiment.baseline_training.entries
    people = source.records.people
    signs = OutcomeSigns.learn(
        source, entries, people.index[~splits.is_held_out(people.person_id, training.seed)].to_numpy()
    )
    return Origin(
        study.name,
        training.method,
        training.seed,
        training.hierarchy,
        study.design,
        population=cohorts.population_described,
        has_target_cohort=cohorts.target is not None,
        scope=Scope.learn(source, entries),
        outcome=cohorts.outcome_described,
        outcome_name=HEART_FAILURE if signs.is_heart_failure else cohorts.outcome_name,
        signs=signs,
    )


def develop(study: Study, experiment: Experiment, origin: Origin, current: SavedModel | None) -> Developed:
    """Where cases are few, the test repeats the training in folds. The model that scores is the same either way."""
    training, source = study.training, experiment.source
    if current:
        require_comparable(current.origin, origin)
    scores = read_scores(study.reporting.baseline_score) if study.reporting.baseline_score else None
    folds = _folds(study, experiment)
    first = folds[0].test if folds else experiment.test  # What lacks for the test should stop us before training.
    if scores is not None:
        own_score(scores, experiment.baseline_training, first)
    if (cases := experiment.training.labels.sum()) < _FEW_TO_TRAIN:
        log.warning("Only %d cases to train on: expect wide intervals, and a model that may not travel.", cases)

    def trained(part: Experiment) -> tuple[RiskModel, pd.DataFrame]:
        return part.train(
            training.settings(), training.search, Path(training.checkpoints) if training.checkpoints else None
        )

    risk, learning_curve = trained(experiment)
    models = {f"fold {number}": (fold, trained(fold)[0]) for number, fold in enumerate(folds, 1)} or {
        "test": (experiment, risk)
    }
    with step("Testing it beside the baselines"):
        tested = Tested.pooled([_tested(*pair, origin.method, scores, split) for split, pair in models.items()])
        metrics = tested.metrics(source, study.reporting.threshold)
        if study.design.case_control:
            metrics = pd.concat([metrics, *_in_matched_sets(list(models.values()), origin.method)], ignore_index=True)
        replays = pd.concat([replayed(*pair, origin.scope) for pair in models.values()], ignore_index=True)
        backtested = backtest(replays, study.design.horizon_days)
    tested_on = f"everyone, by {len(folds)}-fold cross-validation" if folds else "held-out people"
    model, samples = SavedModel(risk, origin), {"training": experiment.training.entries, "test": tested.entries}
    evaluation = Evaluation(
        (experiment.matched if study.design.case_control else experiment.cohort).attrition,
        participants(source, experiment.cohort.entries, study.design.horizon_days),
        tested_on,
        tested,
        metrics,
        backtested,
        model_card(model, origin, source, samples, tested_on, metrics, backtested),
    )
    if not current:
        return Developed(model, evaluation, learning_curve, replaced=True)
    compared = against_current(risk, current.risk, experiment.test, training.seed)
    if stays := is_worse(compared):
        log.warning("The retrained model is worse than the current one, which stays and scores.")
    return Developed(current if stays else model, evaluation, learning_curve, compared, replaced=not stays)


def _folds(study: Study, experiment: Experiment) -> list[Experiment]:
    count, entries = study.training.folds, experiment.cohort.entries
    if study.design.split == "time":
        if (count or 1) > 1:
            raise InputError("A split by time cannot be cross-validated. Leave out --folds or --split.")
        return []
    count = count or (FOLDS if entries.person[entries.label].nunique() < FEW_CASES else 1)
    return experiment.folds(count) if count > 1 else []


def _tested(part: Experiment, model: RiskModel, name: str, scores: pd.DataFrame | None, split: str) -> Tested:
    test = part.test
    risks = {name: model.risks_by_horizon(test.histories)}
    risks |= {name: fit(part.baseline_training, test.histories, part.seed) for name, fit in BASELINES.items()}
    if scores is not None:
        risks[OWN_SCORE] = own_score(scores, part.baseline_training, test)
    return Tested.of(test, risks, split)


def _in_matched_sets(models: list[tuple[Experiment, RiskModel]], name: str) -> list[pd.DataFrame]:
    """The paper's figure, if there are cases enough. Only ranking means anything in matched sets."""
    tests = [(part.matched_test(least=0), model) for part, model in models if part.matched.entries.is_test.any()]
    if sum(test.labels.sum() for test, _ in tests) < LEAST_IN_GROUP:
        return []
    tested = Tested.pooled([Tested.of(test, {name: model.risks(test.histories)}, "") for test, model in tests])
    ((horizon, risks),), entries = tested.risks.items(), tested.entries
    found = evaluate(risks, entries.label.to_numpy(), entries.person_id.to_numpy(), ("auroc",))
    return [found.assign(subgroup="matched sets", horizon_days=horizon)]
