"""Points of the ROC, precision-recall, calibration and decision curves, coarse enough to show no single person."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from omop_gram.privacy import FEWEST_PATIENTS
from omop_gram.study.data.follow_up import FollowUp
from omop_gram.study.evaluation.metrics import Scored

_STEPS = 100
_BINS, _CASES_IN_BIN = 10, 25
_COLUMNS = ["model", "curve", "position", "x", "y", "n_entries", "n_cases"]


def curves(risks: Mapping[str, np.ndarray], follow_up: FollowUp, horizon: int) -> pd.DataFrame:
    """`n_entries` and `n_cases` are plain counts, while `x` and `y` allow for censoring."""
    labels, weights = follow_up.cases(horizon), follow_up.weights(horizon)
    thresholds = np.linspace(0, min(5 * np.average(labels, weights=weights), 0.9), 41)[1:]
    tables = [_decision(Scored(np.ones(len(labels)), labels, weights), thresholds).assign(model="treat all")]
    for model, its_risks in risks.items():
        scored = Scored(its_risks, labels, weights)
        parts = [*_ranking(scored), _calibration(scored), _decision(scored, thresholds)]
        tables += [part.assign(model=model) for part in parts]
    return pd.concat(tables).rename_axis("position").reset_index()[_COLUMNS]


def _groups(scored: Scored, count: int) -> pd.DataFrame:
    """Of about equal size, by rising risk. Equal risks stay together."""
    risks, labels, weights = scored.risks, scored.labels, scored.weights
    edges = np.unique(np.quantile(risks, np.linspace(0, 1, max(count, 1) + 1)[1:-1]))
    rows = {"risks": risks, "n_entries": 1, "n_cases": labels.astype(int), "all": weights, "cases": labels * weights}
    return pd.DataFrame(rows).groupby(np.searchsorted(edges, risks)).sum().reset_index(drop=True)


def _ranking(scored: Scored) -> list[pd.DataFrame]:
    groups = _groups(scored, min(_STEPS, len(scored.labels) // (FEWEST_PATIENTS + 1)))
    above = groups[::-1].cumsum().reset_index(drop=True)
    recall, others = above.cases / above.cases.iloc[-1], above["all"] - above.cases
    roc = above.assign(curve="roc", x=others / others.iloc[-1], y=recall)
    origin = pd.DataFrame({"n_entries": [0], "n_cases": 0, "curve": "roc", "x": 0.0, "y": 0.0})
    precision = above.assign(curve="precision_recall", x=recall, y=above.cases / above["all"])
    return [pd.concat([origin, roc], ignore_index=True), precision]


def _calibration(scored: Scored) -> pd.DataFrame:
    groups = _groups(scored, int(np.clip(scored.labels.sum() // _CASES_IN_BIN, 3, _BINS)))
    return groups.assign(curve="calibration", x=groups.risks / groups.n_entries, y=groups.cases / groups["all"])


def _decision(scored: Scored, thresholds: np.ndarray) -> pd.DataFrame:
    risks, once = scored.risks, np.ones(len(scored.risks))
    rows = [(x, scored.net_benefit(once, x), (risks >= x).sum(), int(scored.labels @ (risks >= x))) for x in thresholds]
    return pd.DataFrame(rows, columns=["x", "y", "n_entries", "n_cases"]).assign(curve="decision")
