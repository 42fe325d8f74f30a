"""The report: one HTML page about the lab mapping, the hierarchy and the model. It holds no patient's row."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from omop_gram.files import write_text
from omop_gram.privacy import FEWEST_PATIENTS
from omop_gram.report import embeddings, plots
from omop_gram.report.small_cells import is_large, shown

LAB_STATUSES = ["mapped", "confident", "review", "no_match", "not ranked yet"]
LISTED = 15


@dataclass(frozen=True)
class Overview:
    """Results tables, each empty if its stage has not run."""

    facts: dict[str, Any]
    labs: pd.DataFrame  # `lab_aggregate`, with each code's status and first candidate
    coverage: pd.DataFrame
    drift: pd.DataFrame
    card: pd.DataFrame
    attrition: pd.DataFrame
    metrics: pd.DataFrame
    curves: pd.DataFrame
    learning: pd.DataFrame
    embedding: pd.DataFrame
    attention: pd.DataFrame
    risks: pd.Series
    comparison: pd.DataFrame


def write_overview(overview: Overview, path: Path) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("omop_gram.report", "overview"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"count": shown, "percent": "{:.1%}".format, "records": lambda rows: rows.to_dict("records")}
    card = overview.card.sort_values("position")
    page = environment.get_template("page.html").render(
        **overview.facts,
        smallest=FEWEST_PATIENTS,
        labs=_labs(overview.labs),
        years=_years(overview.coverage),
        drift=_drift(overview.drift, overview.labs),
        card=list(card.groupby("section", sort=False)),
        verdict=next(iter(card.value[card.item == "verdict"]), None),
        attrition=dict(list(overview.attrition.sort_values("step").groupby("population"))),
        performance=_performance(overview.metrics),
        charts=_charts(overview),
        code_map=embeddings.code_map(overview.embedding),
        trees=embeddings.attention_trees(overview.attention),
        comparisons=_comparisons(overview.comparison),
    )
    write_text(path, page)


def _labs(labs: pd.DataFrame) -> dict[str, Any] | None:
    if labs.empty:
        return None
    by_status = labs.groupby("status").n_rows.agg(codes="size", share="sum").reindex(LAB_STATUSES).dropna()
    waiting = labs[(labs.status != "mapped") & (labs.n_patients >= FEWEST_PATIENTS)]
    waiting = waiting.sort_values(["n_rows", "code", "unit"], ascending=[False, True, True]).head(LISTED)
    return {
        "statuses": by_status.assign(share=by_status.share / labs.n_rows.sum()).reset_index(),
        "waiting": waiting.assign(share=waiting.n_rows / labs.n_rows.sum()).astype(object).fillna(""),
    }


def _years(coverage: pd.DataFrame) -> pd.DataFrame:
    """Whole percentages of years with many diagnoses: rows are counted here, not people."""
    placed = coverage.n_rows.where(coverage.placement.str.startswith("CCS"), 0)
    years = coverage.assign(placed=placed).groupby("year", as_index=False)[["placed", "n_rows"]].sum()
    return years[years.n_rows >= 100 * FEWEST_PATIENTS].eval("percent = 100 * placed // n_rows")


def _drift(drift: pd.DataFrame, labs: pd.DataFrame) -> pd.DataFrame:
    rare = labs.loc[labs.n_patients < FEWEST_PATIENTS, ["source", "code", "unit"]]
    is_rare = pd.MultiIndex.from_frame(drift[rare.columns]).isin(list(rare.itertuples(index=False, name=None)))
    hidden = {"code": f"(under {FEWEST_PATIENTS} patients)", "unit": "", "detail": ""}
    return drift.assign(**{name: drift[name].mask(is_rare, text) for name, text in hidden.items()})


def _with_interval(rows: pd.DataFrame) -> list[str]:
    return [
        f"{value:.3f}" + ("" if pd.isna(low) else f" ({low:.3f} to {high:.3f})")
        for value, low, high in rows[["value", "low", "high"]].astype(float).to_numpy()
    ]


def _performance(metrics: pd.DataFrame) -> dict[str, pd.DataFrame] | None:
    metrics = metrics[is_large(metrics)]
    if metrics.empty:
        return None
    metrics = metrics.assign(text=_with_interval(metrics))
    baselines = metrics.model[metrics.metric == "auroc_lead"]
    wide = metrics.pivot(index=["model", "subgroup", "n_entries", "n_cases"], columns="metric", values="text")
    wide = wide.fillna("").reset_index().assign(is_baseline=lambda rows: rows.model.isin(baselines))
    wide = wide.assign(order=wide.subgroup.str.replace("age under", "age 0")).sort_values(["is_baseline", "order"])
    return {"models": wide[wide.subgroup == "all"], "groups": wide[(wide.subgroup != "all") & ~wide.is_baseline]}


def _charts(overview: Overview) -> dict[str, str]:
    charts: dict[str, str] = {}
    if is_large(overview.metrics).any():
        ours = overview.card.value[overview.card.item == "model"]
        points = overview.curves.assign(is_baseline=~overview.curves.model.isin(ours))
        curves = dict(list(points.sort_values(["is_baseline", "model", "position"]).groupby("curve")))
        charts["ROC curve"] = plots.roc(curves["roc"])
        charts["Precision and recall"] = plots.precision_recall(curves["precision_recall"])
        charts["Calibration"] = plots.calibration(curves["calibration"])
        charts["Decision curve"] = plots.decision(curves["decision"])
    if len(overview.learning):
        charts["Learning curves"] = plots.learning(overview.learning)
    if len(overview.risks) >= FEWEST_PATIENTS:
        charts["Risks of the people last scored"] = plots.risk_distribution(overview.risks)
    return charts


def _comparisons(rows: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """One table for each task and metric: models down; shares of the training data or groups of labels across."""
    tables = []
    for (task, metric), part in rows.assign(text=_with_interval(rows)).groupby(["task", "metric"]):
        across = "label_group" if part.label_group.nunique() > 1 else "training_share"
        table = part.pivot_table(index="model", columns=across, values="text", aggfunc="first")
        tables.append((f"{task}: {metric} by {across.replace('_', ' ')}", table.fillna("")))
    return tables
