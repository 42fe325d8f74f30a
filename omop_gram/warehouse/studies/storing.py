"""Stores a model's evaluation, and the risks that it gives with their explanations, in the study's own tables."""

import logging
from contextlib import ExitStack
from dataclasses import replace

import pandas as pd

from omop_gram.study.data.source import Source
from omop_gram.study.definition import Study
from omop_gram.study.development import Developed
from omop_gram.study.evaluation.tested import Evaluation
from omop_gram.study.models.explanations import attention_tables
from omop_gram.study.models.saved_model import SavedModel
from omop_gram.study.scoring import Scores, score
from omop_gram.study.work_list import flagged, with_changes
from omop_gram.warehouse import Results, Run
from omop_gram.warehouse.results.tables import prediction as tables
from omop_gram.warehouse.results.tables.prediction import of_study

log = logging.getLogger(__name__)


def store_development(run: Run, study: str, source: Source, developed: Developed, found: Evaluation) -> None:
    embedding, attention = attention_tables(developed.model.risk, source.ancestors)
    for table, rows in [
        (tables.HF_MODEL, found.card),
        (tables.HF_METRIC, found.metrics),
        (tables.HF_CURVE, found.tested.curves()),
        (tables.HF_BACKTEST, found.backtest),
        (tables.HF_PARTICIPANT, found.participants),
        (tables.HF_TEST_PREDICTION, found.tested.predictions()),
        (tables.HF_LEARNING_CURVE, developed.learning_curve),
        (tables.CODE_EMBEDDING, embedding),
        (tables.CODE_ATTENTION, attention),
    ]:
        run.replace(of_study(table, study), rows)
    run.replace(of_study(tables.HF_ATTRITION, study), found.attrition.assign(population="study"), population="study")
    store_as_learned_here(run, study, developed.model)


def store_validation(run: Run, study: str, model: SavedModel, found: Evaluation) -> None:
    for table, rows in [
        (tables.HF_VALIDATION_MODEL, found.card),
        (tables.HF_VALIDATION_METRIC, found.metrics),
        (tables.HF_VALIDATION_CURVE, found.tested.curves()),
        (tables.HF_VALIDATION_BACKTEST, found.backtest),
        (tables.HF_VALIDATION_PARTICIPANT, found.participants),
        (tables.HF_VALIDATION_ATTRITION, found.attrition.assign(population="study")),
    ]:
        run.append(of_study(table, study), rows.assign(model_id=model.id))


def store_as_learned_here(run: Run, study: str, model: SavedModel) -> None:
    run.append(of_study(tables.HF_TRAINING, study), pd.DataFrame({"model_id": [model.id]}))


def has_learned_here(results: Results, study: str, model: SavedModel) -> bool:
    names = {study, model.origin.study}
    return any(len(results.read(of_study(tables.HF_TRAINING, name), model_id=model.id)) for name in names)


def store_scores(
    results: Results, run: Run, staging: ExitStack, study: Study, source: Source, model: SavedModel
) -> Scores:
    """The explanations wait in a temporary table, which `staging` must keep until the run is published."""
    explanation, prediction, attrition, work_list, cohort = (
        of_study(table, study.name)
        for table in (
            tables.HF_EXPLANATION,
            tables.HF_PREDICTION,
            tables.HF_ATTRITION,
            tables.HF_WORK_LIST,
            tables.HF_COHORT,
        )
    )
    explained, wanted = staging.enter_context(results.db.staged(explanation.schema.empty_table())), study.reporting

    def keep(rows: pd.DataFrame) -> None:
        results.db.insert(explained, explanation.arrow(rows.assign(run_id=run.id)))

    scores = score(source, model, study.design, keep if wanted.explain else None)
    listed = with_changes(scores.work_list, results.read(work_list))
    if listed.empty:
        log.warning(
            "The work list is empty: no entry's time at risk is still open. --as-of makes it for an earlier day."
        )
    run.append(prediction, scores.predictions)
    run.replace(explanation, explained)
    run.replace(attrition, scores.population.attrition.assign(population="scored"), population="scored")
    run.replace(work_list, listed)
    if wanted.threshold and (number := wanted.high_risk_cohort) is not None:
        run.replace(
            cohort, flagged(listed, wanted.threshold).assign(cohort_definition_id=number), cohort_definition_id=number
        )
    return replace(scores, work_list=listed)
