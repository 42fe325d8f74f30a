"""Commands that train, evaluate and score models."""

from collections.abc import Callable
from typing import Any

import click

import omop_gram
from omop_gram.cli.common import FOLDER, Summarised, command
from omop_gram.gram.settings import MODELS, PRESETS
lazy from omop_gram.warehouse import Warehouse

_COUNT, _POSITIVE = click.IntRange(0), click.IntRange(1)


def _options(*options: Callable) -> Callable:
    def add(function: Callable) -> Callable:
        for option in reversed(options):
            function = option(function)
        return function

    return add


def _choice(flag: str, choices: Any, text: str) -> Callable:
    return click.option(
        flag, type=click.Choice(list(choices)), default=next(iter(choices)), show_default=True, help=text
    )


_cohorts = _options(
    click.option("--target-cohort", type=int, metavar="ID", help="Whose risk, from cohort_start_date."),
    click.option("--outcome-cohort", type=int, metavar="ID", help="What to predict.  [default: heart failure]"),
    click.option("--cohort-table", default="cohort", show_default=True, help="May be SCHEMA.TABLE."),
    click.option("--patient-set", type=int, metavar="ID", help="Only this i2b2 patient set (its result_instance_id)."),
)
_design = _options(
    click.option("--horizon-days", type=_POSITIVE, default=365, show_default=True, help="The time at risk."),
    click.option("--gap-days", type=_COUNT, default=0, help="Between the index date and the time at risk."),
    click.option("--washout-days", type=_COUNT, help="Observed before the index date.  [default: 365; cohorts: 0]"),
    _choice("--deaths", ["keep", "exclude"], "Of people who die during follow-up."),
    _choice("--split", ["person", "time"], "How the test set is chosen."),
    click.option("--case-control", is_flag=True, help="Train on the paper's matched sets, then recalibrate."),
)
_training = _options(
    _choice("--preset", PRESETS, "Sizes and optimiser."),
    _choice("--hierarchy", ["ccs", "icd", "snomed"], "Where codes get their ancestors."),
    click.option("--max-epochs", type=_POSITIVE, help="Training stops earlier when validation stops improving."),
    click.option("--seed", type=_COUNT, default=0, help="Of the split and of training."),
)
_one_model = _options(
    _choice("--method", MODELS, "Ours, or one of the paper's seven."),
    click.option("--members", type=click.IntRange(1, 20), help="Networks in the ensemble."),
    click.option("--search", type=_COUNT, default=0, metavar="TRIALS", help="Try this many random settings."),
    click.option("--checkpoints", type=FOLDER, help="Keep each epoch here, so that a killed run resumes."),
)


@command("predict-hf")
@click.option("--model", type=FOLDER, help="Only score, with this saved model.")
@click.option("--save-model", type=FOLDER, help="Save the trained model here.")
@click.option("--keep-better", is_flag=True, help="Keep the model in --save-model if the new one is worse.")
@_options(_cohorts, _design, _one_model, _training)
@click.option("--explain/--no-explain", default=True, help="Store the codes and visits that move each risk most.")
@click.option("--high-risk-cohort", type=int, metavar="ID", help="Write those at --threshold or above to hf_cohort.")
@click.option("--threshold", type=float, help="A risk, such as 0.2.")
def predict_hf(warehouse: Warehouse, **options: Any) -> Summarised:
    """Train and test a heart-failure model, or load one, and score the people at risk."""
    return omop_gram.predict_hf(warehouse, **options)


@command("validate")
@click.option("--model", type=FOLDER, required=True, help="The saved model.")
@click.option("--recalibrate", type=FOLDER, metavar="DIRECTORY", help="Save a copy here, calibrated to this warehouse.")
@_cohorts
def validate(warehouse: Warehouse, **options: Any) -> Summarised:
    """Test a saved model on this warehouse, and recalibrate it if asked."""
    return omop_gram.validate(warehouse, **options)


@command("predict-next")
@_options(_one_model, _training)
def predict_next(warehouse: Warehouse, **options: Any) -> Summarised:
    """Predict the categories of diagnosis at each person's next visit."""
    return omop_gram.predict_next(warehouse, **options)


@command("compare")
@_choice("--task", ["both", "hf", "next"], "The outcome, the next visit, or both.")
@click.option("--methods", type=click.Choice(MODELS), multiple=True, help="Repeat for several.  [default: all]")
@click.option("--shares", type=float, multiple=True, help="Of the training people; repeat.  [default: 0.1, 0.5, 1]")
@click.option("--seeds", type=_POSITIVE, default=3, show_default=True, help="How many times to train each model.")
@_options(_cohorts, _design, _training)
def compare(warehouse: Warehouse, **options: Any) -> Summarised:
    """Compare GRAM with the paper's other models and the baselines, on this warehouse."""
    return omop_gram.compare(warehouse, **options)


COMMANDS = [predict_hf, validate, predict_next, compare]
