"""What the prediction stages share: reading a warehouse for a study, and storing a model's evaluation."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from omop_gram.errors import InputError
from omop_gram.hierarchy.placing import Kind
from omop_gram.progress import step
from omop_gram.stages.build_ccs import ensure_hierarchy
from omop_gram.study import heart_failure
from omop_gram.study.curves import curves
from omop_gram.study.design import Population, Source
from omop_gram.study.explanations import attention_tables
from omop_gram.study.next_visit import NextVisitStudy
from omop_gram.study.risk_model import Sample
from omop_gram.study.saved_model import SavedModel
from omop_gram.warehouse import Run, Warehouse, cohorts
from omop_gram.warehouse import prediction_tables as tables

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cohorts:
    """The user's choice of people and outcome. Without any, it is everyone and heart failure."""

    target: int | None = None
    outcome: int | None = None
    patient_set: int | None = None
    table: str = "cohort"

    def __post_init__(self) -> None:
        if self.target is not None and self.target == self.outcome:
            raise InputError("The target and the outcome are the same cohort, so nobody is at risk.")

    @property
    def population_described(self) -> str:
        dated = "People at yearly index dates" if self.target is None else f"Entries of cohort {self.target}"
        return dated if self.patient_set is None else f"{dated}, in patient set {self.patient_set}"

    @property
    def outcome_described(self) -> str:
        return heart_failure.DESCRIPTION if self.outcome is None else f"The first entry into cohort {self.outcome}"


@dataclass(frozen=True)
class Site:
    source: Source
    heart_failure: pd.DataFrame  # its diagnoses, whatever the outcome is
    ancestors: pd.DataFrame  # the rows of `code_ancestor`, with the code's `node`
    described: str


def read_site(warehouse: Warehouse, kind: Kind, chosen: Cohorts) -> Site:
    if kind not in ("ccs", "icd", "snomed"):
        raise InputError(f"Unknown hierarchy {kind!r}. Known ones: ccs, icd, snomed.")
    ancestors = _with_nodes(ensure_hierarchy(warehouse, kind))
    with step("Reading histories"):
        records, diagnosed = cohorts.read_records(warehouse)
        outcomes, cohort, members = diagnosed, None, None
        if chosen.outcome is not None:
            entered = cohorts.read_cohort(warehouse, records, chosen.outcome, chosen.table)
            outcomes = pd.DataFrame({"person": entered.person, "onset": entered.day, "known": entered.day})
        if chosen.target is not None:
            cohort = cohorts.read_cohort(warehouse, records, chosen.target, chosen.table)
        if chosen.patient_set is not None:
            members = cohorts.read_patient_set(warehouse, records, chosen.patient_set)
    source = Source(records, _by_node(ancestors), outcomes, chosen.outcome is not None, cohort, members)
    layout = {"omop": "An OMOP", "i2b2": "An i2b2"}[warehouse.layout]
    return Site(source, diagnosed, ancestors, f"{layout} warehouse of routinely recorded diagnoses")


def next_visit_study(warehouse: Warehouse, kind: Kind, seed: int) -> tuple[NextVisitStudy, dict[str, str]]:
    """Also the labels' names. They are CCS categories; where most codes have none, each code's nearest ancestor."""
    site = read_site(warehouse, kind, Cohorts())
    ancestors = site.ancestors if kind == "ccs" else _with_nodes(ensure_hierarchy(warehouse, "ccs"))
    labels = ancestors[ancestors.kind == "ccs_category"]
    if 2 * labels.node.nunique() < len(site.source.records.codes):
        labels = ancestors.drop_duplicates("node")
    if labels.empty:
        raise InputError("No diagnosis has a category or an ancestor to predict. Is concept_ancestor loaded?")
    study = NextVisitStudy(site.source.records, site.source.hierarchy, _by_node(labels), seed)
    return study, dict(zip(labels.ancestor, labels.ancestor_name, strict=True))


def _by_node(ancestors: pd.DataFrame) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for node, ancestor in zip(ancestors.node.tolist(), ancestors.ancestor.tolist(), strict=True):
        found.setdefault(node, []).append(ancestor)
    return found


def _with_nodes(ancestors: pd.DataFrame) -> pd.DataFrame:
    return ancestors.assign(node=ancestors.vocabulary_id + ":" + ancestors.code)


def _split_nodes(table: pd.DataFrame) -> pd.DataFrame:
    parts = [node.split(":", 1) for node in table.node.tolist()]
    return table.assign(vocabulary_id=[part[0] for part in parts], code=[part[1] for part in parts])


@dataclass(frozen=True)
class Evaluation:
    population: Population
    test: Sample
    risks: Mapping[str, np.ndarray]  # each model's, of the test entries
    metrics: pd.DataFrame
    card: pd.DataFrame
    learning_curve: pd.DataFrame


def store_evaluation(run: Run, site: Site, model: SavedModel, found: Evaluation) -> None:
    run.replace(tables.HF_MODEL, found.card)
    run.replace(tables.HF_METRIC, found.metrics)
    run.replace(tables.HF_CURVE, curves(found.risks, found.test.labels))
    run.replace(tables.HF_LEARNING_CURVE, found.learning_curve)
    run.replace(tables.HF_ATTRITION, found.population.attrition.assign(population="study"), population="study")

    embedding, attention = attention_tables(model.risk)
    below_root = site.ancestors[site.ancestors.kind != "root"]
    by_breadth = below_root.assign(is_chapter=below_root.kind == "ccs_chapter").sort_values(
        ["is_chapter", "distance"], kind="stable"
    )
    chapters = by_breadth.drop_duplicates("node", keep="last").set_index("node").ancestor_name
    names = site.ancestors.drop_duplicates("ancestor").set_index("ancestor").ancestor_name
    run.replace(tables.CODE_EMBEDDING, _split_nodes(embedding).assign(chapter=embedding.node.map(chapters)))
    named = attention.ancestor.map(names).fillna(attention.ancestor)
    run.replace(tables.CODE_ATTENTION, _split_nodes(attention).assign(ancestor_name=named))


def headline(metrics: pd.DataFrame) -> list[dict[str, object]]:
    """One row for each model: its figures on everyone, and the interval of its AUROC."""
    overall = metrics[(metrics.subgroup == "all") & (metrics.metric != "auroc_lead")]
    return [
        {"model": model, "auroc": auroc.value, "low": auroc.low, "high": auroc.high}
        | dict(zip(rows.metric, rows.value, strict=True))
        for model, rows in overall.groupby("model", sort=False)
        for auroc in rows[rows.metric == "auroc"].itertuples()
    ]
