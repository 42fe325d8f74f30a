"""Trains and evaluates a risk model, or loads one, and scores the people at risk."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from omop_gram.errors import InputError
from omop_gram.gram import checkpoint
from omop_gram.gram.settings import Settings, named
from omop_gram.job.hierarchy import ensure_hierarchy
from omop_gram.study.definition import Cohorts, Design
from omop_gram.study.development import Developed, develop, looks_like_heart_failure
from omop_gram.study.evaluation.metrics import headline, verdict
from omop_gram.study.experiment import Experiment
from omop_gram.study.models.saved_model import Origin, SavedModel, check_destination, holds_model, load_model
from omop_gram.study.scoring import high_risk_entries
from omop_gram.terminology.placing import Kind
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.results.tables.prediction import HF_COHORT, HF_TRAINING
from omop_gram.warehouse.studies.reading import read_source
from omop_gram.warehouse.studies.storing import store_evaluation, store_scores


@dataclass(frozen=True)
class Predicted:
    """After scoring only, `metrics` is empty and `attrition` has just the scored population."""

    run_id: int
    model_id: str
    predictions: pd.DataFrame
    metrics: pd.DataFrame
    attrition: pd.DataFrame
    against_current: pd.DataFrame  # with `keep_better`: the retrained and the current model on the same people
    replaced: bool  # whether a newly trained model scored
    unseen_share: float
    unreadable_share: float

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {"run_id": self.run_id, "model_id": self.model_id}
        summary["attrition"] = self.attrition[["population", "reason", "n_entries", "n_people", "n_cases"]]
        if len(self.metrics):
            summary |= {"test": headline(self.metrics), "verdict": verdict(self.metrics)}
        if len(self.against_current):
            summary |= {"against_current": headline(self.against_current), "replaced": self.replaced}
        summary |= {"scored": len(self.predictions), "mean_risk": self.predictions.risk.mean()}
        return summary | {"share_of_unseen_codes": self.unseen_share, "share_unreadable": self.unreadable_share}


def predict_hf(
    warehouse: Warehouse,
    *,
    model: str | Path | None = None,
    save_model: str | Path | None = None,
    target_cohort: int | None = None,
    outcome_cohort: int | None = None,
    patient_set: int | None = None,
    cohort_table: str = "cohort",
    horizon_days: int = 365,
    gap_days: int = 0,
    washout_days: int | None = None,
    deaths: Literal["keep", "exclude"] = "keep",
    split: Literal["person", "time"] = "person",
    case_control: bool = False,
    method: str = "default",
    preset: str = "default",
    hierarchy: Kind = "ccs",
    members: int | None = None,
    max_epochs: int | None = None,
    search: int = 0,
    seed: int = 0,
    checkpoints: str | Path | None = None,
    keep_better: bool = False,
    explain: bool = True,
    high_risk_cohort: int | None = None,
    threshold: float | None = None,
) -> Predicted:
    """With `model`, only scores. Otherwise trains and tests a model first.

    Args:
        model: The folder of a saved model.
        save_model: Where to save the trained one. With `keep_better`, a model there stays if the new one is worse.
        target_cohort, outcome_cohort: Ids in `cohort_table`. By default everyone, and heart failure.
        The others are the options of `omop-gram predict-hf`, which docs/reference/prediction.md explains.

    Example:
        predict_hf(warehouse, target_cohort=1, outcome_cohort=2, save_model="model").predictions
    """
    chosen = Cohorts(target_cohort, outcome_cohort, patient_set, cohort_table)
    design = Design(horizon_days, gap_days, washout_days, deaths, split, case_control)
    settings = named(method, preset, members=members, max_epochs=max_epochs)
    if (high_risk_cohort is None) != (threshold is None) or not 0 < (threshold or 0.5) < 1 or threshold == 0:
        raise InputError("--high-risk-cohort and --threshold go together, and the threshold is between 0 and 1.")
    if seed < 0 or search < 0:
        raise InputError("--seed and --search cannot be negative.")
    if model and (save_model or keep_better):
        raise InputError("--model only scores, so it takes neither --save-model nor --keep-better.")
    if keep_better and not save_model:
        raise InputError("--keep-better compares with the model in the folder that --save-model names.")
    saved = _loaded(Path(model), design, settings) if model else None
    destination, resumable = (Path(folder) if folder else None for folder in (save_model, checkpoints))
    if destination:
        check_destination(destination)
    current = load_model(destination) if keep_better and destination and holds_model(destination) else None

    with ExitStack() as staging, warehouse.results.run("predict-hf") as run:
        source = read_source(
            warehouse, ensure_hierarchy(warehouse, saved.origin.hierarchy if saved else hierarchy), chosen
        )
        if saved:
            trained = Developed(saved)
        else:
            study = Experiment(source, design, seed)
            described = chosen.population_described, chosen.outcome_described
            flags = target_cohort is not None, outcome_cohort is not None
            is_heart_failure = outcome_cohort is None or looks_like_heart_failure(study)
            origin = Origin(method, seed, hierarchy, design, *described, *flags, is_heart_failure)
            trained = develop(study, origin, settings, search, resumable, current)
        if (tested := trained.evaluation) and trained.replaced:
            store_evaluation(run, source, trained.model, tested)
            run.append(HF_TRAINING, pd.DataFrame({"model_id": [trained.model.id]}))
            if destination:
                trained.model.save(destination)
        scores = store_scores(warehouse.results, run, staging, source, trained.model, explain=explain)
        if threshold:
            cohort = high_risk_entries(scores.predictions, threshold).assign(cohort_definition_id=high_risk_cohort)
            run.replace(HF_COHORT, cohort, cohort_definition_id=high_risk_cohort)
    if resumable and not saved:
        checkpoint.clear(resumable)
    populations = ({"study": tested.population} if tested else {}) | {"scored": scores.population}
    attrition = pd.concat([each.attrition.assign(population=name) for name, each in populations.items()])
    return Predicted(
        run.id,
        trained.model.id,
        scores.predictions,
        tested.metrics if tested else pd.DataFrame(),
        attrition.reset_index(drop=True),
        trained.against_current,
        trained.replaced,
        scores.unseen_share,
        scores.unreadable_share,
    )


def _loaded(folder: Path, design: Design, settings: Settings) -> SavedModel:
    saved = load_model(folder)
    if design not in (Design(), saved.origin.design) or settings not in (named(), saved.risk.settings):
        raise InputError("A saved model keeps the design and settings that it was trained with. Train another.")
    return saved
