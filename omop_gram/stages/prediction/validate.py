"""Tests a saved model on this warehouse, and recalibrates it for use here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from omop_gram.errors import InputError
from omop_gram.job.hierarchy import ensure_hierarchy
from omop_gram.study.data.observation import PeriodKind
from omop_gram.study.definition import Cohorts, Design, Reporting, Study
from omop_gram.study.evaluation.backtest import calibration_verdict
from omop_gram.study.evaluation.card import as_markdown
from omop_gram.study.evaluation.metrics import headline
from omop_gram.study.models.saved_model import check_destination, load_model, saved_card
from omop_gram.study.validation import validated
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.studies import register, storing
from omop_gram.warehouse.studies.reading import read_source


@dataclass(frozen=True)
class Validated:
    model_id: str
    periods: PeriodKind
    tested_on: str
    metrics: pd.DataFrame
    backtest: pd.DataFrame
    attrition: pd.DataFrame
    recalibrated_id: str | None

    def summary(self) -> dict[str, Any]:
        summary = {"model_id": self.model_id, "periods": self.periods, "attrition": self.attrition}
        summary |= {"tested_on": self.tested_on, "test": headline(self.metrics)}
        return summary | {"calibration": calibration_verdict(self.backtest), "recalibrated_id": self.recalibrated_id}


def validate(
    warehouse: Warehouse,
    *,
    model: str | Path,
    recalibrate: str | Path | None = None,
    study: str | None = None,
    target_cohort: int | None = None,
    outcome_cohort: int | None = None,
    patient_set: int | None = None,
    cohort_table: str = "cohort",
    periods: PeriodKind | None = None,
    threshold: float | None = None,
) -> Validated:
    """Tests a saved model under its own design. The results are added to those of earlier validations.

    Args:
        model: The folder of the saved model.
        recalibrate: A folder for a copy whose slope and intercept are fitted here.
        study: Whose tables get the results; by default those of the study that trained the model.
        The others are as in `predict`.

    Example:
        validate(warehouse, model="their-model", recalibrate="our-model").metrics
    """
    saved, results = load_model(Path(model)), warehouse.results
    cohorts = Cohorts(target_cohort, outcome_cohort, patient_set, cohort_table)
    chosen = Study(
        study or saved.origin.study, cohorts, Design(periods=periods), reporting=Reporting(threshold=threshold)
    )
    if recalibrate:
        check_destination(Path(recalibrate), saved.origin.study)
    with results.run("validate") as run:
        chosen = register.with_known_outcome(results, chosen, saved)
        if chosen.cohorts.outcome is None and not saved.origin.signs.is_heart_failure:
            raise InputError("The model predicts an outcome cohort. Give that cohort's id here with --outcome-cohort.")
        outcome = register.require_outcome(results, chosen, saved.origin, saved.id, is_given=outcome_cohort is not None)
        learned_here = storing.has_learned_here(results, chosen.name, saved)
        if learned_here and recalibrate:
            raise InputError("The model has learned from this warehouse's people already. Retrain it instead.")
        source = read_source(warehouse, ensure_hierarchy(warehouse, saved.origin.hierarchy), chosen)
        tested, found = validated(saved, chosen, source, learned_here=learned_here, recalibrates=bool(recalibrate))
        if recalibrate:
            tested.save(Path(recalibrate), f"{as_markdown(found.card)}\n{saved_card(Path(model))}")
            storing.store_as_learned_here(run, chosen.name, tested)
        storing.store_validation(run, chosen.name, tested, found)
        register.register(run, chosen, outcome, tested)
    new_id = tested.id if recalibrate else None
    return Validated(
        saved.id, source.period_kind, found.tested_on, found.metrics, found.backtest, found.attrition, new_id
    )
