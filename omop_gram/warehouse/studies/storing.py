"""Stores a model's evaluation, and the risks that it gives with their explanations."""

from contextlib import ExitStack

import pandas as pd

from omop_gram.study.data.population import Source
from omop_gram.study.development import Evaluation
from omop_gram.study.evaluation.curves import curves
from omop_gram.study.models.explanations import attention_tables
from omop_gram.study.models.saved_model import SavedModel
from omop_gram.study.scoring import Scores, score
from omop_gram.warehouse import Results, Run
from omop_gram.warehouse.results.tables import prediction as tables


def store_evaluation(run: Run, source: Source, model: SavedModel, found: Evaluation) -> None:
    run.replace(tables.HF_MODEL, found.card)
    run.replace(tables.HF_METRIC, found.metrics)
    run.replace(tables.HF_CURVE, curves(found.risks, found.test.labels))
    run.replace(tables.HF_LEARNING_CURVE, found.learning_curve)
    run.replace(tables.HF_ATTRITION, found.population.attrition.assign(population="study"), population="study")
    embedding, attention = attention_tables(model.risk, source.ancestors)
    run.replace(tables.CODE_EMBEDDING, embedding)
    run.replace(tables.CODE_ATTENTION, attention)


def store_scores(
    results: Results, run: Run, staging: ExitStack, source: Source, model: SavedModel, *, explain: bool
) -> Scores:
    """The explanations wait in a temporary table, which `staging` must keep until the run is published."""
    explained = staging.enter_context(results.db.staged(tables.HF_EXPLANATION.schema.empty_table()))

    def keep(rows: pd.DataFrame) -> None:
        results.db.insert(explained, tables.HF_EXPLANATION.arrow(rows.assign(run_id=run.id)))

    scores = score(source, model, keep if explain else None)
    run.append(tables.HF_PREDICTION, scores.predictions)
    run.replace(tables.HF_EXPLANATION, explained)
    run.replace(tables.HF_ATTRITION, scores.population.attrition.assign(population="scored"), population="scored")
    return scores
