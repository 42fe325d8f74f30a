"""The report: one HTML page about the lab mapping, the hierarchy and each study. It holds no patient's row."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from omop_gram.files import write_text
from omop_gram.privacy import FEWEST_PATIENTS
from omop_gram.report.small_cells import shown
from omop_gram.report.study_section import StudyTables, study_section, with_interval

LAB_STATUSES = ["mapped", "confident", "review", "no_match", "not ranked yet"]
LISTED = 15


@dataclass(frozen=True)
class Overview:
    """Results tables, each empty if its stage has not run."""

    facts: dict[str, Any]
    labs: pd.DataFrame  # `lab_aggregate`, with each code's status and first candidate
    coverage: pd.DataFrame
    drift: pd.DataFrame
    studies: dict[str, StudyTables]
    comparison: pd.DataFrame


def write_overview(overview: Overview, path: Path) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("omop_gram.report", "overview"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"count": shown, "percent": "{:.1%}".format, "records": lambda rows: rows.to_dict("records")}
    page = environment.get_template("page.html").render(
        **overview.facts,
        smallest=FEWEST_PATIENTS,
        labs=_labs(overview.labs),
        years=_years(overview.coverage),
        drift=_drift(overview.drift, overview.labs),
        studies={name: study_section(tables) for name, tables in overview.studies.items()},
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


def _comparisons(rows: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """One table for each task and metric: models down; shares of the training data or groups of labels across."""
    tables = []
    for (task, metric), part in rows.assign(text=with_interval(rows)).groupby(["task", "metric"]):
        across = "label_group" if part.label_group.nunique() > 1 else "training_share"
        table = part.pivot_table(index="model", columns=across, values="text", aggfunc="first")
        tables.append((f"{task}: {metric} by {across.replace('_', ' ')}", table.fillna("")))
    return tables
