"""Trains and evaluates a risk model, or loads one, and scores the people at risk."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from omop_gram.errors import InputError
from omop_gram.gram import checkpoint
from omop_gram.gram.settings import Settings, named
from omop_gram.hierarchy.placing import Kind
from omop_gram.progress import step
from omop_gram.stages.scoring import score
from omop_gram.stages.study_source import Cohorts, Evaluation, Site, headline, read_site, store_evaluation
from omop_gram.study.baselines import BASELINES
from omop_gram.study.card import model_card
from omop_gram.study.design import Design
from omop_gram.study.metrics import verdict
from omop_gram.study.outcome_study import Study
from omop_gram.study.records import NEVER
from omop_gram.study.saved_model import Origin, SavedModel, check_destination, holds_model, load_model
from omop_gram.warehouse import Run, Warehouse
from omop_gram.warehouse.prediction_tables import HF_COHORT, HF_TRAINING

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    model: SavedModel  # the one that scores
    metrics: pd.DataFrame = field(default_factory=pd.DataFrame)  # of the new one, on the test people
    attrition: pd.DataFrame = field(default_factory=pd.DataFrame)
    against_current: pd.DataFrame = field(default_factory=pd.DataFrame)
    replaced: bool = False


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
    """With `model`, only scores. The options are those of `omop-gram predict-hf`: see docs/prediction.md."""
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
        site = read_site(warehouse, saved.origin.hierarchy if saved else hierarchy, chosen)
        if saved:
            trained = Trained(saved)
        else:
            study = Study(site.source, design, seed)
            origin = _origin(site, study, chosen, method, hierarchy)
            trained = _train(run, site, study, origin, settings, search, resumable, current)
            if destination and trained.replaced:
                trained.model.save(destination)
        scores = score(warehouse.results, run, staging, site, trained.model, explain=explain)
        if threshold:
            cohort = _above(scores.predictions, threshold).assign(cohort_definition_id=high_risk_cohort)
            run.replace(HF_COHORT, cohort, cohort_definition_id=high_risk_cohort)
    if resumable and not saved:
        checkpoint.clear(resumable)
    attrition = pd.concat([trained.attrition, scores.population.attrition.assign(population="scored")])
    return Predicted(
        run.id,
        trained.model.id,
        scores.predictions,
        trained.metrics,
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


def _origin(site: Site, study: Study, chosen: Cohorts, method: str, hierarchy: Kind) -> Origin:
    """An outcome cohort is taken for heart failure if most cases get its codes and hardly anyone had them before."""
    has_outcome = chosen.outcome is not None
    entries = study.cohort.entries
    diagnosed = replace(site.source, outcomes=site.heart_failure).first_outcome("known")[entries.person]
    looks_so = (diagnosed < NEVER)[entries.label].sum() > entries.label.sum() / 2
    looks_so &= (diagnosed <= entries.day).sum() < len(entries) / 100
    described = chosen.population_described, chosen.outcome_described
    flags = chosen.target is not None, has_outcome, bool(looks_so) or not has_outcome
    return Origin(method, study.seed, hierarchy, study.design, *described, *flags)


def _train(
    run: Run,
    site: Site,
    study: Study,
    origin: Origin,
    settings: Settings,
    trials: int,
    checkpoints: Path | None,
    current: SavedModel | None,
) -> Trained:
    if current:
        _require_comparable(current.origin, origin)
    risk, learning_curve = study.train(settings, trials, checkpoints)
    model, test = SavedModel(risk, origin), study.test
    with step("Testing it beside the baselines"):
        risks = {origin.method: risk.risks(test.histories)}
        risks |= {
            name: baseline(study.baseline_training, test.histories, study.seed) for name, baseline in BASELINES.items()
        }
        metrics = study.evaluate(risks, test)
        if study.design.case_control:
            metrics = pd.concat([metrics, study.evaluate_matched(risk, origin.method)], ignore_index=True)
    population = study.matched if study.design.case_control else study.cohort
    trained = Trained(model, metrics, population.attrition.assign(population="study"), replaced=True)
    if current:
        both = {"retrained": risks[origin.method], "current": current.risk.risks(test.histories)}
        compared = study.evaluate_on_unseen(both)
        trained = replace(trained, against_current=compared)
        if _is_worse(compared):
            log.warning("The retrained model is worse than the current one, which stays and scores.")
            return replace(trained, model=current, replaced=False)
    card = model_card(model, origin, site.described, test, study.training, metrics)
    store_evaluation(run, site, model, Evaluation(population, test, risks, metrics, card, learning_curve))
    run.append(HF_TRAINING, pd.DataFrame({"model_id": [model.id]}))
    return trained


def _require_comparable(current: Origin, new: Origin) -> None:
    def task(origin: Origin) -> dict[str, object]:
        window = origin.design.gap_days, origin.design.horizon_days
        return {"seed": origin.seed, "hierarchy": origin.hierarchy, "outcome": origin.outcome, "time at risk": window}

    if differing := [name for name, value in task(new).items() if value != task(current)[name]]:
        raise InputError(
            f"The current model has another {' and '.join(differing)}, so the two cannot be compared on people "
            "whom neither trained on. Save the new one in another folder, or without --keep-better."
        )


def _is_worse(compared: pd.DataFrame) -> bool:
    """By the Brier score, which weighs ranking and calibration together; or by a loss of AUROC beyond chance."""
    figures = compared.set_index(["model", "metric"])
    return (
        figures.value["retrained", "brier"] > figures.value["current", "brier"]
        or figures.high["current", "auroc_lead"] < 0
    )


def _above(predictions: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """An entry lasts to its horizon, or to the day before the person's next: a cohort's periods may not overlap."""
    high = predictions[predictions.risk >= threshold]
    horizon = high.index_date + pd.to_timedelta(high.gap_days + high.horizon_days, "D")
    following = high.groupby("person_id").index_date.shift(-1) - np.timedelta64(1, "D")
    end = horizon.mask(following < horizon, following)
    return pd.DataFrame({"subject_id": high.person_id, "cohort_start_date": high.index_date, "cohort_end_date": end})
