"""Tests a saved model on this warehouse, and recalibrates it for use here."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from omop_gram.errors import InputError
from omop_gram.job.hierarchy import ensure_hierarchy
from omop_gram.progress import step
from omop_gram.study.definition import Cohorts
from omop_gram.study.development import Evaluation
from omop_gram.study.evaluation.card import model_card
from omop_gram.study.evaluation.metrics import LEAST_IN_GROUP, headline
from omop_gram.study.experiment import LEAST_TO_TRAIN, Experiment
from omop_gram.study.models.saved_model import SavedModel, check_destination, load_model
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.results.tables.prediction import HF_TRAINING
from omop_gram.warehouse.studies.reading import read_source
from omop_gram.warehouse.studies.storing import store_evaluation


@dataclass(frozen=True)
class Validated:
    model_id: str
    tested_on: str
    metrics: pd.DataFrame
    attrition: pd.DataFrame
    recalibrated_id: str | None

    def summary(self) -> dict[str, Any]:
        summary = {"model_id": self.model_id, "attrition": self.attrition, "tested_on": self.tested_on}
        return summary | {"test": headline(self.metrics), "recalibrated_id": self.recalibrated_id}


def validate(
    warehouse: Warehouse,
    *,
    model: str | Path,
    recalibrate: str | Path | None = None,
    target_cohort: int | None = None,
    outcome_cohort: int | None = None,
    patient_set: int | None = None,
    cohort_table: str = "cohort",
) -> Validated:
    """Tests a saved model under its own design.

    Args:
        model: The folder of the saved model.
        recalibrate: A folder for a copy whose slope and intercept are fitted here.
        target_cohort, outcome_cohort, patient_set, cohort_table: The people and the outcome, as in `predict_hf`.

    Example:
        validate(warehouse, model="their-model", recalibrate="our-model").metrics
    """
    saved, chosen = load_model(Path(model)), Cohorts(target_cohort, outcome_cohort, patient_set, cohort_table)
    origin = saved.origin
    if outcome_cohort is None and not origin.is_heart_failure:
        raise InputError("The model predicts an outcome cohort. Give that cohort's id here with --outcome-cohort.")
    if recalibrate:
        check_destination(Path(recalibrate))
    with warehouse.results.run("validate") as run:
        learned_here = len(warehouse.results.read(HF_TRAINING, model_id=saved.id)) > 0
        if learned_here and recalibrate:
            raise InputError("The model has learned from this warehouse's people already. Retrain it instead.")
        source = read_source(warehouse, ensure_hierarchy(warehouse, origin.hierarchy), chosen)
        study = Experiment(source, replace(origin.design, split="person", case_control=False), origin.seed)
        is_test = study.cohort.entries.is_test
        everyone = not (learned_here or recalibrate)
        test = study.sample(study.cohort, is_test | everyone, LEAST_IN_GROUP, "to validate on")
        with step("Testing the model"):
            ancestors = saved.risk.ancestors(test.histories)
            uses = np.bincount(test.histories.sequences.visits.values, minlength=len(ancestors))
            saved.risk.reader.vocabulary.require_readable(ancestors, uses)
            models = {origin.method: saved}
            if recalibrate:
                sample = study.sample(study.cohort, ~is_test, LEAST_TO_TRAIN // 2, "to recalibrate on")
                saved = SavedModel(saved.risk.recalibrated(sample), origin)
                models = {origin.method: saved, "before recalibration": models[origin.method]}
                saved.save(Path(recalibrate))
                run.append(HF_TRAINING, pd.DataFrame({"model_id": [saved.id]}))
            risks = {name: each.risk.risks(test.histories) for name, each in models.items()}
            metrics = study.evaluate(risks, test).query("metric != 'auroc_lead'")
        tested = replace(origin, population=chosen.population_described, outcome=chosen.outcome_described)
        tested = replace(tested, has_target_cohort=target_cohort is not None)
        card = model_card(saved, tested, source.described, test, None, metrics)
        store_evaluation(run, source, saved, Evaluation(study.cohort, test, risks, metrics, card))
    tested_on = "everyone" if everyone else "the held-out people, since the model has learned from the others"
    first = list(models.values())[-1].id
    return Validated(first, tested_on, metrics, study.cohort.attrition, saved.id if recalibrate else None)
