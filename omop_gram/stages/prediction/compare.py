"""Runs the GRAM paper's comparison of models on this warehouse, into `model_comparison`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import pandas as pd

from omop_gram.errors import InputError
from omop_gram.gram.settings import MODELS, named
from omop_gram.job.hierarchy import ensure_hierarchy
from omop_gram.stages.prediction.predict_next import next_visit_study
from omop_gram.study.definition import Cohorts, Study
from omop_gram.study.evaluation.accuracy import by_group
from omop_gram.study.evaluation.comparison import compare_models, next_visit_trial, outcome_trial
from omop_gram.study.experiment import LEAST_TO_TRAIN, Experiment
from omop_gram.terminology.placing import Kind
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.results.tables.prediction import MODEL_COMPARISON
from omop_gram.warehouse.studies.reading import read_source

SHARES = (0.1, 0.5, 1.0)


@dataclass(frozen=True)
class Compared:
    table: pd.DataFrame  # the rows of `model_comparison`

    def summary(self) -> dict[str, Any]:
        aurocs, accuracies = self.table[self.table.metric == "auroc"], self.table[self.table.task == "next"]
        summary = {"auroc": aurocs[["training_share", "model", "value", "low", "high"]]}
        if len(accuracies):
            summary |= {metric: by_group(accuracies, metric) for metric in ("accuracy@5", "accuracy@20")}
        return summary


def compare(
    warehouse: Warehouse,
    *,
    task: Literal["both", "hf", "next"] = "both",
    methods: Sequence[str] = (),
    shares: Sequence[float] = (),
    seeds: int = 3,
    target_cohort: int | None = None,
    outcome_cohort: int | None = None,
    patient_set: int | None = None,
    cohort_table: str = "cohort",
    preset: str = "default",
    hierarchy: Kind = "ccs",
    max_epochs: int | None = None,
    seed: int = 0,
    **design: Any,
) -> Compared:
    """The paper's Table 2 (next visit) and Table 3 (the outcome, by share of the training people).

    Args:
        task: "hf" for the outcome, "next" for the next visit, or "both".
        methods: By default all eight.
        shares: Of the training people; by default those of SHARES that leave enough cases.
        seeds: How many times each model is trained.
        The others, `design` included, are as in `predict_hf`.

    Example:
        compare(warehouse, task="hf", methods=["gram", "rnn"], seeds=1).table
    """
    if task not in ("both", "hf", "next") or seeds < 1 or seed < 0 or not all(0 < share <= 1 for share in shares):
        raise InputError("The task is both, hf or next; shares are above 0 and at most 1; and there must be a seed.")
    chosen, repeats = Cohorts(target_cohort, outcome_cohort, patient_set, cohort_table), range(seed, seed + seeds)
    methods, designed, tables = methods or MODELS, replace(Study.of(**design), cohorts=chosen), {}
    with warehouse.results.run("compare") as run:
        if task != "next":
            settings = {method: named(method, preset, max_epochs=max_epochs) for method in methods}
            study = Experiment(
                read_source(warehouse, ensure_hierarchy(warehouse, hierarchy), designed), designed.design, seed
            )
            cases = study.training.labels.sum()
            shares = shares or [share for share in SHARES if share * cases >= LEAST_TO_TRAIN]
            tables["hf"] = compare_models(outcome_trial(study, settings), list(set(shares)), repeats)
        if task != "hf":
            settings = {method: named(method, preset, members=1, max_epochs=max_epochs) for method in methods}
            trial = next_visit_trial(next_visit_study(warehouse, hierarchy, seed), settings)
            tables["next"] = compare_models(trial, [1.0], repeats)
        for name, table in tables.items():
            run.replace(MODEL_COMPARISON, table.assign(task=name), task=name)
    return Compared(pd.concat([table.assign(task=name) for name, table in tables.items()], ignore_index=True))
