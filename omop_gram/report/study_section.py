"""One study's part of the report, at its main horizon. What would show a small group is dropped here."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from omop_gram.privacy import FEWEST_PATIENTS
from omop_gram.report import embeddings, plots
from omop_gram.report.small_cells import is_large, is_safe_table, leave_no_small_rest, rounded_share, shown
from omop_gram.study.evaluation.metrics import WITH_OWN_SCORE

VALIDATIONS_LISTED = 10
_COUNTS = ["n_entries", "n_cases"]


@dataclass(frozen=True)
class StudyTables:
    """As stored, each empty if nothing has filled it. All but `other_horizons` are of the main horizon."""

    register: pd.DataFrame  # the study's rows of the table `study`
    finished: pd.Series  # when, by run id
    card: pd.DataFrame
    attrition: pd.DataFrame
    participants: pd.DataFrame
    metrics: pd.DataFrame
    other_horizons: pd.DataFrame
    backtest: pd.DataFrame
    curves: pd.DataFrame
    learning: pd.DataFrame
    embedding: pd.DataFrame
    attention: pd.DataFrame
    risks: pd.DataFrame  # of the last run that scored
    validation_cards: pd.DataFrame
    validation_metrics: pd.DataFrame


def study_section(tables: StudyTables) -> dict[str, Any]:
    """What study.html shows."""
    told = dict(zip(tables.card.item, tables.card.value, strict=True))
    figures = _figures(tables.metrics, "model", "subgroup")
    figures = figures.assign(
        is_baseline=figures.model != told.get("model"), order=figures.subgroup.str.replace("age under", "age 0")
    ).sort_values(["is_baseline", "order"])
    figures = figures[figures.subgroup.isin(_safe_subgroups(figures))]
    is_overall, with_own_score = figures.subgroup == "all", figures.subgroup == WITH_OWN_SCORE
    return {
        "outcome": next(iter(tables.register.outcome), None),
        "told": told,
        "scored": _scored(tables),
        "models": figures[is_overall],
        "with_own_score": figures[with_own_score],
        "groups": figures[~is_overall & ~with_own_score & ~figures.is_baseline],
        "thresholds": _thresholds(tables.metrics, figures[is_overall]),
        "other_horizons": _figures(tables.other_horizons.query("subgroup == 'all'"), "horizon_days"),
        "backtest": _backtest(tables.backtest),
        "charts": _charts(tables, told.get("model")),
        "validations": _validations(tables),
        "participants": _participants(tables.participants),
        "attrition": dict(list(tables.attrition.sort_values("step").groupby("population"))),
        "code_map": embeddings.code_map(tables.embedding),
        "trees": embeddings.attention_trees(tables.attention),
        "card": list(tables.card.groupby("section", sort=False)),
    }


def with_interval(rows: pd.DataFrame) -> list[str]:
    return [
        f"{value:.3f}" + ("" if pd.isna(low) else f" ({low:.3f} to {high:.3f})")
        for value, low, high in rows[["value", "low", "high"]].astype(float).to_numpy()
    ]


def _figures(metrics: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """A row for each large group, and a column of text for each metric."""
    metrics = metrics[is_large(metrics)]
    wide = metrics.assign(text=with_interval(metrics)).pivot(index=[*keys, *_COUNTS], columns="metric", values="text")
    return wide.fillna("").reset_index().astype({key: metrics[key].dtype for key in keys})


def _safe_subgroups(figures: pd.DataFrame) -> list[str]:
    """A Brier score tells the cases of a rare outcome, so the women's figures would tell the few among the men."""
    cases = figures.groupby("subgroup").n_cases.first()
    kinds = cases.index.str.split().str[0].str.replace("female", "male")  # age, race, ethnicity or sex
    safe = (part.index[leave_no_small_rest(part, cases.get("all", 0))] for _, part in cases.groupby(kinds))
    return [name for names in safe for name in names]


def _scored(tables: StudyTables) -> dict[str, Any] | None:
    if tables.risks.empty:
        return None
    last = tables.risks.iloc[0]
    meaning = tables.register.set_index("model_id").meaning.get(last.model_id)
    return {"model_id": last.model_id, "at": tables.finished.get(last.run_id), "meaning": meaning}


def _thresholds(metrics: pd.DataFrame, overall: pd.DataFrame) -> pd.DataFrame | None:
    """The rows of `overall` that may be shown, with the threshold. None if no threshold was tested."""
    rows = metrics[(metrics.subgroup == "all") & metrics.threshold.notna()]
    if rows.empty or overall.empty:
        return None
    values = rows.pivot(index="model", columns="metric", values="value").loc[overall.model].set_axis(overall.index)
    is_safe = is_safe_table(values.sensitivity * overall.n_cases, values.n_flagged, overall.n_cases, overall.n_entries)
    return overall.assign(threshold=rows.threshold.iloc[0], n_flagged=values.n_flagged)[is_safe]


def _backtest(rows: pd.DataFrame) -> pd.DataFrame:
    """All dates together by subgroup, and everyone by date. A row gives away its cases, and so those of the rest."""
    is_pooled, is_everyone = rows.index_date.isna(), rows.subgroup == "all"
    counts = pd.DataFrame({"cases": rows.n_cases, "others": rows.n_entries - rows.n_cases})
    rest = counts[is_pooled & is_everyone].sum() - counts
    is_safe = ((counts >= FEWEST_PATIENTS) & ((rest == 0) | (rest >= FEWEST_PATIENTS))).all(axis="columns")
    by_date = ~is_pooled & is_everyone
    rows = rows[(is_pooled & is_safe) | (by_date & is_safe[by_date].all())]
    rows = rows.sort_values(["index_date", "subgroup"], na_position="first")
    # To the month, since the first date of a cohort's stretch is one person's.
    return rows.assign(month=rows.index_date.dt.strftime("%Y-%m").fillna(""), ratio=with_interval(rows))


def _validations(tables: StudyTables) -> pd.DataFrame:
    """The latest, each with its card's items and the figures of the model that it ended with."""
    cards = tables.validation_cards.pivot(index="run_id", columns="item", values="value")
    cards = cards.reindex(columns=["model_id", "model", "parent", "split", "backtest"]).astype(str).fillna("")
    cards = cards.tail(VALIDATIONS_LISTED)[::-1].assign(at=lambda rows: tables.finished.reindex(rows.index))
    figures = _figures(tables.validation_metrics.query("subgroup == 'all'"), "run_id", "model")
    return cards.reset_index().merge(figures, how="left", on=["run_id", "model"])


def _participants(rows: pd.DataFrame) -> pd.DataFrame:
    """Characteristics down and samples across. One that few of all the people have is not even named."""
    if rows.empty:
        return rows
    rows = rows.sort_values("position")
    common = rows.characteristic[(rows["sample"] == "all") & (rows.n_people >= FEWEST_PATIENTS)]
    rows = rows.assign(of_rounded=rounded_share(rows.n, rows.groupby("sample").n.transform("max")))
    cells = rows.assign(text=[_cell(row) for row in rows.itertuples()])
    cells = cells.pivot(index="characteristic", columns="sample", values="text")
    return cells.loc[common, rows["sample"].unique()].fillna("none")


def _cell(row: Any) -> str:
    if row.n == 0:
        return "none"
    if row.n_people < FEWEST_PATIENTS:
        return shown(row.n_people) if pd.isna(row.median) else ""
    if pd.notna(row.median):
        return f"{row.median:,.0f} ({row.p25:,.0f} to {row.p75:,.0f})"
    return shown(row.n) + ("" if pd.isna(row.share) else f" ({row.of_rounded:.0%})")


def _charts(tables: StudyTables, ours: str | None) -> dict[str, str]:
    charts: dict[str, str] = {}
    if len(tables.curves) and is_large(tables.metrics).any():
        points = tables.curves.assign(is_baseline=tables.curves.model != ours)
        curves = dict(list(points.sort_values(["is_baseline", "model", "position"]).groupby("curve")))
        charts["ROC curve"] = plots.roc(curves["roc"])
        charts["Precision and recall"] = plots.precision_recall(curves["precision_recall"])
        charts["Calibration"] = plots.calibration(curves["calibration"])
        charts["Decision curve"] = plots.decision(curves["decision"])
    if len(tables.learning):
        charts["Learning curves"] = plots.learning(tables.learning)
    if tables.attrition.query("population == 'scored'").n_people.min() >= FEWEST_PATIENTS:
        horizon = tables.risks.horizon_days.max()
        charts[f"Risks of the people last scored, at {horizon} days"] = plots.risk_distribution(tables.risks.risk)
    return charts
