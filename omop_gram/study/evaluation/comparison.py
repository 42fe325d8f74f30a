"""The paper's comparison of models: every one on the same test people, over several seeds and amounts of data."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from omop_gram.errors import InputError
from omop_gram.gram.settings import ModelSettings
from omop_gram.study.data import splits
from omop_gram.study.evaluation.accuracy import Figures, accuracies
from omop_gram.study.evaluation.metrics import Scored, interval, resamples
from omop_gram.study.experiment import LEAST_TO_TRAIN, Experiment
from omop_gram.study.models.baselines import BASELINES
from omop_gram.study.models.risk_model import train_risk_model
from omop_gram.study.next_visit import NextVisitStudy

REFERENCE = "rnn"  # each model's lead is over this one
_LEAST_CASES = LEAST_TO_TRAIN // 2

# For a share of the training people and a seed, each model's figures.
Trial = Callable[[float, int], Iterator[tuple[str, Figures]]]


def share_of(person_ids: np.ndarray, share: float, seed: int) -> np.ndarray:
    return np.flatnonzero(splits.draws(person_ids, seed, purpose=4) < share)


def outcome_trial(study: Experiment, methods: Mapping[str, ModelSettings]) -> Trial:
    """Under the case-control design, the test is on matched sets too, as in the paper."""
    training, test = study.training, study.matched_test() if study.design.case_control else study.test

    def auroc(risks: np.ndarray) -> Figures:
        scored = Scored(risks, test.labels, test.weights)
        return {("auroc", "all"): np.array([scored.auroc(each) for each in resamples(test.person_ids, test.labels)])}

    def trial(share: float, seed: int) -> Iterator[tuple[str, Figures]]:
        part = training.take(share_of(training.person_ids, share, seed))
        if (cases := part.labels.sum()) < _LEAST_CASES:
            raise InputError(f"A share of {share:g} leaves {cases} cases to train on, and {_LEAST_CASES} are needed.")
        for name, settings in methods.items():
            yield name, auroc(train_risk_model(part, settings, seed)[0].risks(test.histories))
        for name, baseline in BASELINES.items():
            yield name, auroc(baseline(part, test.histories, seed))

    return trial


def next_visit_trial(study: NextVisitStudy, methods: Mapping[str, ModelSettings]) -> Trial:
    training = study.parts[0]
    visits = max(settings.max_visits for settings in methods.values())
    baselines = {name: accuracies(study, scorer, visits) for name, scorer in study.baselines().items()}

    def trial(share: float, seed: int) -> Iterator[tuple[str, Figures]]:
        rows = training[share_of(study.everyone.person_id.to_numpy()[training], share, seed)]
        for name, settings in methods.items():
            yield name, accuracies(study, study.train(settings, seed, rows), visits)
        yield from baselines.items()

    return trial


def compare_models(trial: Trial, shares: Sequence[float], seeds: Sequence[int]) -> pd.DataFrame:
    """Intervals resample the seeds as well as the test people. `..._lead` is a model's figure less the RNN's."""
    rows = []
    for share in sorted(shares):
        runs = [dict(trial(share, seed)) for seed in seeds]
        for model, figures in runs[0].items():
            for metric, group in figures:
                values = {metric: np.array([run[model][metric, group] for run in runs])}
                if REFERENCE in runs[0] and model != REFERENCE:
                    values[f"{metric}_lead"] = values[metric] - [run[REFERENCE][metric, group] for run in runs]
                where = {"model": model, "training_share": share, "label_group": group, "n_seeds": len(seeds)}
                rows += [where | {"metric": name, **over_seeds(each)} for name, each in values.items()]
    return pd.DataFrame(rows)


def over_seeds(values: np.ndarray) -> dict[str, float]:
    """`values` has a row for each seed: its figure, then the resamples."""
    drawn = np.random.default_rng(0).integers(len(values), size=values.shape)
    drawn[:, 0] = np.arange(len(values))
    return interval(np.take_along_axis(values, drawn, 0).mean(0))
