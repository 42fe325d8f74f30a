"""Commands that train, evaluate and score models."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import click

import omop_gram
from omop_gram.cli.common import EXISTING_FILE, FOLDER, Summarised, command
from omop_gram.cli.headings import HeadedOption
from omop_gram.gram.settings import MODELS, PRESETS
lazy from omop_gram.warehouse import Warehouse

_COUNT, _POSITIVE = click.IntRange(0), click.IntRange(1)


def _options(*options: Callable) -> Callable:
    def add(function: Callable) -> Callable:
        for option in reversed(options):
            function = option(function)
        return function

    return add


def _under(heading: str) -> Callable:
    return partial(click.option, cls=HeadedOption, heading=heading)


def _choices(choices: Iterable[str]) -> dict[str, Any]:
    return {"type": click.Choice(list(choices)), "default": next(iter(choices)), "show_default": True}


_who, _when = _under("People and outcome"), _under("Time at risk")
_using, _testing = _under("Scoring and the work list"), _under("Testing")
_paper = _under("The GRAM paper's methods, and tuning")

_cohorts = _options(
    _who("--target-cohort", type=int, metavar="ID", help="Whose risk, from cohort_start_date.  [default: everyone's]"),
    _who("--outcome-cohort", type=int, metavar="ID", help="What to predict.  [default for hf: heart failure]"),
    _who("--cohort-table", default="cohort", show_default=True, help="May be SCHEMA.TABLE."),
    _who("--patient-set", type=int, metavar="ID", help="Only this i2b2 patient set (its result_instance_id)."),
    _who("--periods", type=click.Choice(["enrolment", "events"]), help="What they are of.  [default: as found]"),
)
_design = _options(
    _who("--min-age", type=_COUNT, help="On the index date."),
    _who("--max-age", type=_COUNT, help="On the index date."),
    _who("--washout-days", type=_COUNT, help="Observed before the index date.  [default: 365; cohorts: 0]"),
    _who("--lookback-days", type=_COUNT, help="Only an outcome this recent rules a person out.  [default: any]"),
    _when(
        "--horizon-days", type=_POSITIVE, multiple=True, help="Repeatable; the first is the main one.  [default: 365]"
    ),
    _when("--gap-days", type=_COUNT, default=0, help="Between the index date and the time at risk."),
    _when("--deaths", **_choices(["keep", "exclude"]), help="Keep those who die, with death as a competing event."),
    _testing("--split", **_choices(["person", "time"]), help="How the test set is chosen."),
    _paper("--case-control", is_flag=True, help="Train on the paper's matched sets, then recalibrate."),
)
_training = _options(
    _paper("--preset", **_choices(PRESETS), help="Sizes and optimiser."),
    _paper("--hierarchy", **_choices(["ccs", "icd", "snomed"]), help="Where codes get their ancestors."),
    _paper("--max-epochs", type=_POSITIVE, help="Training stops earlier when validation stops improving."),
    _testing("--seed", type=_COUNT, default=0, help="Of the split and of training."),
)
_one_model = _options(
    _paper("--method", **_choices(MODELS), help="Ours, or one of the paper's seven."),
    _paper("--members", type=click.IntRange(1, 20), help="Networks in the ensemble."),
    _paper("--search", type=_COUNT, default=0, metavar="TRIALS", help="Try this many random settings."),
    _paper("--checkpoints", type=FOLDER, help="Keep each epoch here, so that a killed run resumes."),
)
_threshold = _using("--threshold", type=float, help="The risk, such as 0.2, from which a person is flagged.")
_prediction = _options(
    _using("--model", type=FOLDER, help="Only score, with this saved model."),
    _using("--save-model", type=FOLDER, help="Save the trained model and its card here."),
    _using("--keep-better", is_flag=True, help="Keep the model in --save-model if the new one is worse."),
    _using("--as-of", metavar="DATE", help="Score on this day, as 2024-12-31.  [default: the end of the data]"),
    _using("--explain/--no-explain", default=True, help="Store what moves each risk most."),
    _threshold,
    _using("--high-risk-cohort", type=int, metavar="ID", help="Store the flagged of the work list as this cohort."),
    *(_cohorts, _design),
    _testing("--folds", type=_POSITIVE, help="Of cross-validation; 1 for none.  [default: 5 below 500 cases]"),
    _testing("--baseline-score", type=EXISTING_FILE, help="Your own score: person_id, score and maybe index_date."),
    *(_one_model, _training),
)


@command("predict")
@click.argument("study")
@_prediction
def predict(warehouse: Warehouse, **options: Any) -> Summarised:
    """Train and test the model of a named study, or load one, and score the people at risk.

    The results go to STUDY_prediction, STUDY_work_list and so on. Options may stand in [study.STUDY] of omop-gram.toml.
    """
    return omop_gram.predict(warehouse, **options)


@command("predict-hf")
@_prediction
def predict_hf(warehouse: Warehouse, **options: Any) -> Summarised:
    """Train and test a heart-failure model, or load one, and score the people at risk."""
    return omop_gram.predict_hf(warehouse, **options)


@command("validate")
@click.option("--model", type=FOLDER, required=True, help="The saved model.")
@click.option("--recalibrate", type=FOLDER, metavar="DIRECTORY", help="Save a copy here, calibrated to this warehouse.")
@click.option("--study", metavar="NAME", help="Whose tables get the results.  [default: the model's]")
@_options(_cohorts, _threshold)
def validate(warehouse: Warehouse, **options: Any) -> Summarised:
    """Test a saved model on this warehouse, and recalibrate it if asked."""
    return omop_gram.validate(warehouse, **options)


@command("predict-next")
@_options(_one_model, _training)
def predict_next(warehouse: Warehouse, **options: Any) -> Summarised:
    """Predict the categories of diagnosis at each person's next visit."""
    return omop_gram.predict_next(warehouse, **options)


@command("compare")
@click.option("--task", **_choices(["both", "hf", "next"]), help="The outcome, the next visit, or both.")
@click.option("--methods", type=click.Choice(MODELS), multiple=True, help="Repeat for several.  [default: all]")
@click.option("--shares", type=float, multiple=True, help="Of the training people; repeat.  [default: 0.1, 0.5, 1]")
@click.option("--seeds", type=_POSITIVE, default=3, show_default=True, help="How many times to train each model.")
@_options(_cohorts, _design, _training)
def compare(warehouse: Warehouse, **options: Any) -> Summarised:
    """Compare GRAM with the paper's other models and the baselines, on this warehouse."""
    return omop_gram.compare(warehouse, **options)


COMMANDS = [predict, predict_hf, validate, predict_next, compare]
