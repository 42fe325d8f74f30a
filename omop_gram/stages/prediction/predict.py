"""Trains and tests a study's risk model, or loads one, and scores the people at risk."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass, fields
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from omop_gram.errors import InputError
from omop_gram.gram import checkpoint
from omop_gram.job.hierarchy import ensure_hierarchy
from omop_gram.study.data.observation import PERIODS_DESCRIBED, PeriodKind
from omop_gram.study.data.records import as_dates
from omop_gram.study.definition import HEART_FAILURE, HF, Design, Study, Training
from omop_gram.study.development import Developed, develop, origin_of
from omop_gram.study.evaluation.backtest import calibration_verdict
from omop_gram.study.evaluation.card import as_markdown, risk_meaning
from omop_gram.study.evaluation.metrics import headline, verdict
from omop_gram.study.experiment import Experiment
from omop_gram.study.models.saved_model import SavedModel, check_destination, holds_model, load_model
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.studies import register
from omop_gram.warehouse.studies.reading import read_source
from omop_gram.warehouse.studies.storing import store_development, store_scores

log = logging.getLogger(__name__)

_OPEN_WHEN_SCORING = ("periods", "min_age", "max_age")  # A saved model settles the rest of the design.


@dataclass(frozen=True)
class Predicted:
    """After scoring only, `metrics` and `backtest` are empty, and `attrition` has just the scored population."""

    run_id: int
    study: str
    model_id: str
    periods: PeriodKind
    as_of: date
    meaning: str  # what a risk is the chance of
    predictions: pd.DataFrame
    work_list: pd.DataFrame
    tested_on: str | None
    metrics: pd.DataFrame
    backtest: pd.DataFrame
    attrition: pd.DataFrame
    against_current: pd.DataFrame  # with `keep_better`: the retrained and the current model on the same people
    replaced: bool  # whether a newly trained model scored
    unseen_share: float
    unreadable_share: float

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {"run_id": self.run_id, "study": self.study, "model_id": self.model_id}
        summary |= {"periods": self.periods, "observation": PERIODS_DESCRIBED[self.periods], "as_of": self.as_of}
        summary["attrition"] = self.attrition[["population", "reason", "n_entries", "n_people", "n_cases"]]
        if len(self.metrics):
            summary |= {"tested_on": self.tested_on, "test": headline(self.metrics), "verdict": verdict(self.metrics)}
            summary["calibration"] = calibration_verdict(self.backtest)
        if len(self.against_current):
            summary |= {"against_current": headline(self.against_current), "replaced": self.replaced}
        main = self.predictions[self.predictions.horizon_days == self.predictions.horizon_days.iloc[0]]
        summary |= {"meaning": self.meaning, "scored": len(main), "mean_risk": main.risk.mean()}
        summary["on_work_list"] = len(self.work_list)
        return summary | {"share_of_unseen_codes": self.unseen_share, "share_unreadable": self.unreadable_share}


def predict(
    warehouse: Warehouse,
    study: Study | str,
    *,
    model: str | Path | None = None,
    save_model: str | Path | None = None,
    keep_better: bool = False,
    as_of: date | str | None = None,
    **options: Any,
) -> Predicted:
    """Trains and tests a model unless one is given, and stores its risks in the study's own tables.

    Args:
        study: A `Study`; or its name, with the command's `options` as keywords.
        model: The folder of a saved model, which only scores.
        save_model: Where to save the trained model and its card.
        keep_better: A model in `save_model` stays if the new one tests worse.
        as_of: The day on which people are scored, and after which nothing counts. By default, the end of the data.

    Example:
        predict(warehouse, Study("stroke", Cohorts(outcome=2), Design(min_age=40)), save_model="stroke").work_list
    """
    if isinstance(study, Study) and options:
        raise TypeError("Options go in the Study, or beside a study's name.")
    study = Study.of(study, **options) if isinstance(study, str) else study
    if model and (save_model or keep_better or study.reporting.baseline_score):
        raise InputError("--model only scores, so it takes neither --save-model, --keep-better nor --baseline-score.")
    if keep_better and not save_model:
        raise InputError("--keep-better compares with the model in the folder that --save-model names.")
    if as_of and study.design.case_control and not model:
        raise InputError("Matching looks at what came later, so --case-control does not go with --as-of.")
    saved, current = _loaded(Path(model), study) if model else None, None
    if save_model:
        check_destination(Path(save_model), study.name)
        current = load_model(Path(save_model)) if keep_better and holds_model(Path(save_model)) else None

    results, is_given = warehouse.results, study.cohorts.outcome is not None
    with ExitStack() as staging, results.run(command_of(study.name)) as run:
        study = register.with_known_outcome(results, study, saved)
        ancestors = ensure_hierarchy(warehouse, saved.origin.hierarchy if saved else study.training.hierarchy)
        source = read_source(warehouse, ancestors, study, as_of)
        if saved:
            outcome = register.require_outcome(results, study, saved.origin, saved.id, is_given=is_given)
            developed = Developed(saved)
        else:
            experiment = Experiment(source, study.design, study.training.seed)
            origin = origin_of(study, experiment)
            outcome = register.require_outcome(results, study, origin, None, is_given=True)
            developed = develop(study, experiment, origin, None if current and current.origin.is_biased else current)
        if (
            outcome == HEART_FAILURE
            and not study.defaults_to_heart_failure
            and developed.model.origin.study != study.name
        ):
            raise InputError(f"The model predicts heart failure, and is not of the study {study.name}. Use predict-hf.")
        if study.name == HF and outcome != HEART_FAILURE:
            log.warning("The hf_* tables will hold risks of %s, which does not look like heart failure.", outcome)
        if (tested := developed.evaluation) and developed.replaced:
            store_development(run, study.name, source, developed, tested)
            if save_model:
                developed.model.save(Path(save_model), as_markdown(tested.card))
        scores = store_scores(results, run, staging, study, source, developed.model)
        register.register(run, study, outcome, developed.model)
    if study.training.checkpoints and not saved:
        checkpoint.clear(Path(study.training.checkpoints))
    attritions = ({"study": tested.attrition} if tested else {}) | {"scored": scores.population.attrition}
    return Predicted(
        run.id,
        study.name,
        developed.model.id,
        source.period_kind,
        as_dates(source.today).item(),
        risk_meaning(developed.model.origin),
        scores.predictions,
        scores.work_list,
        tested.tested_on if tested else None,
        tested.metrics if tested else pd.DataFrame(),
        tested.backtest if tested else pd.DataFrame(),
        pd.concat([table.assign(population=name) for name, table in attritions.items()], ignore_index=True),
        developed.against_current,
        developed.replaced,
        scores.unseen_share,
        scores.unreadable_share,
    )


def predict_hf(warehouse: Warehouse, **options: Any) -> Predicted:
    """`predict` for the study `hf`, whose outcome is heart failure. It takes the command's options as keywords.

    Example:
        predict_hf(warehouse, target_cohort=1, outcome_cohort=2, save_model="model").predictions
    """
    return predict(warehouse, HF, **options)


def command_of(study: str) -> str:
    """As the table `run` records it."""
    return "predict-hf" if study == HF else f"predict {study}"


def _loaded(folder: Path, study: Study) -> SavedModel:
    saved = load_model(folder)
    settled = [each.name for each in fields(Design) if each.name not in _OPEN_WHEN_SCORING]
    differs = any(
        getattr(study.design, name) not in (getattr(Design(), name), getattr(saved.origin.design, name))
        for name in settled
    )
    if differs or study.training.settings() not in (Training().settings(), saved.risk.settings):
        raise InputError("A saved model keeps the design and settings that it was trained with. Train another.")
    return saved
