"""The results tables of prediction. An entry is a person with an index date."""

from dataclasses import replace

import pyarrow as pa

from omop_gram.warehouse.results.declaration import Migration, ResultTable
from omop_gram.warehouse.schemas import columns


def _of_run(name: str, *parts: pa.Schema, migrations: tuple[Migration, ...] = ()) -> ResultTable:
    return ResultTable(name, pa.unify_schemas([columns(integer="run_id"), *parts]), migrations)


def of_study(table: ResultTable, study: str) -> ResultTable:
    """The tables below are those of the study `hf`. Every other study has the same ones under its own name."""
    return table if study == "hf" else replace(table, name=f"{study}_{table.name.removeprefix('hf_')}")


_ENTRY = columns(integer="person_id", date="index_date")

STUDY = _of_run(
    "study", columns(text="study outcome meaning model_id cohort_table", integer="outcome_cohort horizon_days")
)

# These two keep every run.
HF_PREDICTION = _of_run(
    "hf_prediction", _ENTRY, columns(integer="horizon_days gap_days", number="risk", text="model_id")
)
HF_TRAINING = _of_run("hf_training", columns(text="model_id"))

# These hold the last run that scored.
HF_EXPLANATION = _of_run(
    "hf_explanation",
    _ENTRY,
    columns(text="kind vocabulary_id code", date="visit_date", integer="rank", number="effect"),
)
HF_WORK_LIST = _of_run(
    "hf_work_list",
    columns(integer="rank"),
    _ENTRY,
    columns(integer="horizon_days", number="risk previous_risk change", text="reasons model_id"),
)
HF_COHORT = ResultTable(
    "hf_cohort", columns(integer="cohort_definition_id subject_id", date="cohort_start_date cohort_end_date")
)
HF_ATTRITION = _of_run("hf_attrition", columns(text="population reason", integer="step n_entries n_people n_cases"))

# These describe the model that was last trained.
HF_MODEL = _of_run("hf_model", columns(integer="position", text="section item value"))
HF_METRIC = _of_run(
    "hf_metric",
    columns(text="model subgroup metric", number="value low high", integer="n_entries n_people n_cases"),
    columns(integer="horizon_days", number="threshold"),
    migrations=(Migration(added={"horizon_days": None, "threshold": None}),),
)
HF_BACKTEST = _of_run(
    "hf_backtest",
    columns(date="index_date", text="subgroup", integer="n_entries n_cases", number="observed expected value low high"),
)
HF_PARTICIPANT = _of_run(
    "hf_participant",
    columns(text="sample characteristic", integer="position n n_people", number="share median p25 p75"),
)
HF_TEST_PREDICTION = _of_run(
    "hf_test_prediction",
    _ENTRY,
    columns(text="split model ending", integer="horizon_days label days_followed", number="risk weight"),
)
HF_CURVE = _of_run("hf_curve", columns(text="model curve", number="x y", integer="position n_entries n_cases"))
HF_LEARNING_CURVE = _of_run(
    "hf_learning_curve", columns(integer="member epoch", number="training_loss validation_loss")
)
CODE_EMBEDDING = _of_run(
    "code_embedding", columns(text="vocabulary_id code chapter", integer="n_people", numbers="embedding")
)
CODE_ATTENTION = _of_run(
    "code_attention",
    columns(text="vocabulary_id code ancestor ancestor_name", integer="position n_people", number="attention"),
)

# These keep every validation.
(
    HF_VALIDATION_MODEL,
    HF_VALIDATION_METRIC,
    HF_VALIDATION_CURVE,
    HF_VALIDATION_BACKTEST,
    HF_VALIDATION_PARTICIPANT,
    HF_VALIDATION_ATTRITION,
) = (
    _of_run(table.name.replace("hf_", "hf_validation_"), columns(text="model_id"), table.schema)
    for table in (HF_MODEL, HF_METRIC, HF_CURVE, HF_BACKTEST, HF_PARTICIPANT, HF_ATTRITION)
)

NEXT_PREDICTION = _of_run(
    "next_prediction", _ENTRY, columns(integer="rank", text="label label_name", number="probability")
)
NEXT_METRIC = _of_run("next_metric", columns(text="model metric label_group", number="value low high"))
MODEL_COMPARISON = _of_run(
    "model_comparison",
    columns(text="task model metric label_group", number="training_share value low high", integer="n_seeds"),
)
