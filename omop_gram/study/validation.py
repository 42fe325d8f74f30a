"""Tests a saved model on a warehouse, under its own design, and recalibrates it for use there."""

from dataclasses import replace

import numpy as np

from omop_gram.progress import step
from omop_gram.study.data import splits
from omop_gram.study.data.source import Source
from omop_gram.study.definition import Study
from omop_gram.study.evaluation.backtest import backtest, replayed
from omop_gram.study.evaluation.card import model_card
from omop_gram.study.evaluation.participants import participants
from omop_gram.study.evaluation.tested import Evaluation, Tested
from omop_gram.study.experiment import LEAST_TO_TRAIN, Experiment
from omop_gram.study.models.saved_model import SavedModel


def validated(
    saved: SavedModel, study: Study, source: Source, *, learned_here: bool, recalibrates: bool
) -> tuple[SavedModel, Evaluation]:
    """The model, or its recalibrated copy, and its record on the people whom it has not learned from."""
    origin, cohorts = saved.origin, study.cohorts
    everyone = not (learned_here or recalibrates)
    design = replace(origin.design, split="person", case_control=False)
    experiment = Experiment(source, design, origin.seed, origin.scope, splits.EVERYONE if everyone else splits.HELD_OUT)
    test, model = experiment.test, saved
    samples = {"test": test.entries}
    with step("Testing the model"):
        ancestors = saved.risk.ancestors(test.histories)
        uses = np.bincount(test.histories.sequences.visits.values, minlength=len(ancestors))
        saved.risk.reader.vocabulary.require_readable(ancestors, uses)
        if recalibrates:
            sample = experiment.part(experiment.cohort, "recalibrate", LEAST_TO_TRAIN // 2)
            scope = replace(origin.scope, periods=source.period_kind)
            model = SavedModel(saved.risk.recalibrated(sample), replace(origin, parent=saved.id, scope=scope))
            samples["recalibration"] = sample.entries
        models = {origin.method: model} | ({"before recalibration": saved} if recalibrates else {})
        tested = Tested.of(
            test, {name: each.risk.risks_by_horizon(test.histories) for name, each in models.items()}, "test"
        )
        metrics = tested.metrics(source, study.reporting.threshold).query("metric != 'auroc_lead'")
        backtested = backtest(replayed(experiment, model.risk, origin.scope), design.horizon_days)
    described = replace(model.origin, population=cohorts.population_described, outcome=cohorts.outcome_described)
    described = replace(described, has_target_cohort=cohorts.target is not None)
    tested_on = "everyone" if everyone else "the held-out people, since the model has learned from the others"
    card = model_card(model, described, source, samples, tested_on, metrics, backtested)
    table = participants(source, experiment.cohort.entries, design.horizon_days)
    return model, Evaluation(experiment.cohort.attrition, table, tested_on, tested, metrics, backtested, card)
