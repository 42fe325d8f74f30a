"""Which outcome each study has, so that no table holds risks of two outcomes under one name."""

from dataclasses import replace

import pandas as pd

from omop_gram.errors import InputError
from omop_gram.study.definition import HEART_FAILURE, HF, Study
from omop_gram.study.evaluation.card import risk_meaning
from omop_gram.study.models.saved_model import Origin, SavedModel
from omop_gram.warehouse import Results, Run
from omop_gram.warehouse.results.tables.prediction import HF_MODEL, HF_PREDICTION, STUDY


def study_names(results: Results) -> list[str]:
    """Of the studies that have results here."""
    return sorted({*results.read(STUDY).study, *[HF] * results.exists(HF_PREDICTION)})


def with_known_outcome(results: Results, study: Study, model: SavedModel | None) -> Study:
    """Fills in the outcome cohort with which the study, or else the model, was last run here."""
    has_default = model.origin.signs.is_heart_failure if model else study.defaults_to_heart_failure
    if study.cohorts.outcome is not None or (has_default and study.name == HF):
        return study
    known = results.read(STUDY).sort_values("run_id")
    known = known[(known.study == study.name) | (known.model_id == (model and model.id))].dropna(
        subset="outcome_cohort"
    )
    if len(known):
        last = known.iloc[-1]
        if study.cohorts.target is None or last.cohort_table == study.cohorts.table:
            return replace(
                study, cohorts=replace(study.cohorts, outcome=int(last.outcome_cohort), table=last.cohort_table)
            )
    if not model and not has_default:
        raise InputError(f"The study {study.name} needs an outcome. Give its cohort's id with --outcome-cohort.")
    return study


def require_outcome(results: Results, study: Study, origin: Origin, model_id: str | None, *, is_given: bool) -> str:
    """The name of the outcome here, which must be the study's own. `is_given` says that the user named its cohort."""
    known = results.read(STUDY)
    outcome = study.cohorts.outcome_name if is_given and not origin.signs.is_heart_failure else origin.outcome_name
    of_model = known[(known.model_id == model_id) & (known.outcome_cohort.isna() | (not is_given))]
    outcome = next(iter(of_model.outcome), outcome)
    earlier = set(known.outcome[known.study == study.name]) or _before_the_register(results, study, outcome)
    others, asked = earlier - {outcome}, outcome
    if is_given and study.name != HF and not others:  # Two cohorts may both look like heart failure.
        asked, cohorts = study.cohorts.outcome_name, known.outcome_cohort[known.study == study.name].dropna()
        others = {f"cohort {int(number)}" for number in cohorts if number != study.cohorts.outcome}
    if others:
        raise InputError(
            f"The study {study.name} holds risks of {others.pop()}, so it cannot take those of {asked}. "
            "Give this study a name of its own: `omop-gram predict NAME`."
        )
    return outcome


def register(run: Run, study: Study, outcome: str, model: SavedModel) -> None:
    where = {"study": study.name, "model_id": model.id}
    row = {"outcome": outcome, "outcome_cohort": study.cohorts.outcome, "cohort_table": study.cohorts.table}
    row |= {"horizon_days": model.origin.design.horizon_days, "meaning": risk_meaning(model.origin)}
    run.replace(STUDY, pd.DataFrame([where | row]), **where)


def _before_the_register(results: Results, study: Study, outcome: str) -> set[str]:
    """Release 0.1.0 told the outcome only in the card, which does not say whether a cohort was one of heart failure."""
    told = results.read(HF_MODEL, section="Outcome", item="definition").value if study.name == HF else []
    names = {text.removeprefix("The first entry into ") if "into cohort" in text else HEART_FAILURE for text in told}
    return set() if outcome == HEART_FAILURE else names
