"""The report's charts, as inline SVG."""

import io
from collections.abc import Callable
from functools import wraps
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from omop_gram.privacy import FEWEST_PATIENTS
from omop_gram.report import small_cells

_GUIDE: dict[str, Any] = {"color": "#9aa4b2", "linestyle": ":", "linewidth": 1}
_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": "cycler(color=['#1d5fc4', '#e08a00', '#2a9d6a', '#8e5bbf', '#c4461d'])",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "legend.frameon": False,
    "legend.fontsize": 7,
    "legend.handlelength": 1.2,
    "svg.fonttype": "none",
    "svg.hashsalt": "omop-gram",
    "text.parse_math": False,
}


def _chart(x_label: str, y_label: str) -> Callable[[Callable[..., None]], Callable[..., Markup]]:
    def make(draw: Callable[..., None]) -> Callable[..., Markup]:
        @wraps(draw)
        def as_svg(*data: Any) -> Markup:
            with mpl.rc_context(_STYLE):
                figure = Figure((3.9, 3.1), layout="constrained")
                axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
                draw(axes, *data)
                if axes.get_legend_handles_labels()[0]:
                    axes.legend()
                figure.savefig(
                    text := io.StringIO(), format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
                )
            return Markup(text.getvalue()[text.getvalue().index("<svg") :])

        return as_svg

    return make


def _lines(axes: Axes, points: pd.DataFrame) -> None:
    for number, (model, line) in enumerate(points.groupby("model", sort=False)):
        axes.plot(line.x, line.y, label=model, linewidth=1.1 if number else 2, zorder=9 - number)


@_chart("1 − specificity", "Sensitivity")
def roc(axes: Axes, points: pd.DataFrame) -> None:
    _lines(axes, points)
    axes.plot([0, 1], [0, 1], **_GUIDE)


@_chart("Recall", "Precision")
def precision_recall(axes: Axes, points: pd.DataFrame) -> None:
    _lines(axes, points[points.n_cases >= FEWEST_PATIENTS])
    axes.axhline(points.y.iloc[-1], **_GUIDE)
    axes.set(xlim=(0, 1), ylim=(0, None))


@_chart("Predicted risk", "Observed share")
def calibration(axes: Axes, points: pd.DataFrame) -> None:
    for model, bins in points.groupby("model", sort=False):
        groups = np.array(small_cells.merged(bins.n_cases, bins.n_entries - bins.n_cases))
        # `y` allows for censoring, which the plain counts do not.
        sums = bins.assign(expected=bins.x * bins.n_entries, observed=bins.y * bins.n_entries)
        sums = sums[["expected", "observed", "n_cases", "n_entries"]].groupby(groups).sum()
        observed = sums.observed / sums.n_entries
        error = 1.96 * observed * np.sqrt((1 - observed) / sums.n_cases)
        axes.errorbar(
            sums.expected / sums.n_entries, observed, error, fmt="o-", ms=3, lw=1.2, elinewidth=0.6, label=model
        )
    top = max(axes.get_xlim()[1], axes.get_ylim()[1])
    axes.plot([0, top], [0, top], **_GUIDE)


@_chart("Threshold risk", "Net benefit")
def decision(axes: Axes, points: pd.DataFrame) -> None:
    is_everyone = points.model == "treat all"
    _lines(axes, points[~is_everyone & (points.n_cases >= FEWEST_PATIENTS)])
    axes.plot(points.x[is_everyone], points.y[is_everyone], color="#586373", linewidth=1, label="treat all")
    axes.axhline(0, **_GUIDE)
    axes.set_ylim(-0.15 * points.y.max(), 1.1 * points.y.max())


@_chart("Epoch", "Loss")
def learning(axes: Axes, epochs: pd.DataFrame) -> None:
    for number, (_, member) in enumerate(epochs.sort_values(["member", "epoch"]).groupby("member")):
        for colour, part in (("C0", "training"), ("C1", "validation")):
            axes.plot(member.epoch, member[f"{part}_loss"], ".-", color=colour, lw=1, label=None if number else part)
    axes.locator_params("x", integer=True)


@_chart("Risk", "Share of those scored, per 0.01")
def risk_distribution(axes: Axes, risks: pd.Series) -> None:
    edges = np.linspace(0, 1, 101)
    counts = pd.Series(np.histogram(risks, edges)[0])
    counts = counts[: counts.to_numpy().nonzero()[0][-1] // 10 * 10 + 10]  # The last bin must not end at the maximum.
    bins = counts.groupby(np.array(small_cells.merged(counts)))
    axes.stairs(bins.mean() / len(risks), edges[[0, *bins.size().cumsum()]], fill=True)
