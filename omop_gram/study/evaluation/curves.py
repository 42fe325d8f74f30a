"""Points of the ROC, precision-recall, calibration and decision curves, coarse enough to show no single person."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from omop_gram.privacy import FEWEST_PATIENTS
from omop_gram.study.evaluation.metrics import Scored

_STEPS = 100
_BINS, _CASES_IN_BIN = 10, 25


def curves(risks: Mapping[str, np.ndarray], labels: np.ndarray) -> pd.DataFrame:
    thresholds = np.linspace(0, min(5 * labels.mean(), 0.9), 41)[1:]
    tables = [_decision(np.ones(len(labels)), labels, thresholds).assign(model="treat all")]
    for model, its_risks in risks.items():
        parts = [
            *_ranking(its_risks, labels),
            _calibration(its_risks, labels),
            _decision(its_risks, labels, thresholds),
        ]
        tables += [part.assign(model=model) for part in parts]
    return pd.concat(tables).rename_axis("position").reset_index()


def _groups(risks: np.ndarray, labels: np.ndarray, count: int) -> pd.DataFrame:
    """Of about equal size, by rising risk. Equal risks stay together."""
    edges = np.unique(np.quantile(risks, np.linspace(0, 1, max(count, 1) + 1)[1:-1]))
    grouped = pd.DataFrame({"risk": risks, "label": labels}).groupby(np.searchsorted(edges, risks))
    return grouped.agg(x=("risk", "mean"), n_entries=("label", "size"), n_cases=("label", "sum")).reset_index(drop=True)


def _ranking(risks: np.ndarray, labels: np.ndarray) -> list[pd.DataFrame]:
    groups = _groups(risks, labels, min(_STEPS, len(labels) // (FEWEST_PATIENTS + 1)))
    above = groups[["n_entries", "n_cases"]][::-1].cumsum().reset_index(drop=True)
    recall = above.n_cases / labels.sum()
    roc = above.assign(curve="roc", x=(above.n_entries - above.n_cases) / (~labels).sum(), y=recall)
    origin = pd.DataFrame({"n_entries": [0], "n_cases": 0, "curve": "roc", "x": 0.0, "y": 0.0})
    precision = above.assign(curve="precision_recall", x=recall, y=above.n_cases / above.n_entries)
    return [pd.concat([origin, roc], ignore_index=True), precision]


def _calibration(risks: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    groups = _groups(risks, labels, int(np.clip(labels.sum() // _CASES_IN_BIN, 3, _BINS)))
    return groups.assign(curve="calibration", y=groups.n_cases / groups.n_entries)


def _decision(risks: np.ndarray, labels: np.ndarray, thresholds: np.ndarray) -> pd.DataFrame:
    scored, once = Scored(risks, labels), np.ones(len(labels))
    rows = [(x, scored.net_benefit(once, x), (risks >= x).sum(), labels[risks >= x].sum()) for x in thresholds]
    return pd.DataFrame(rows, columns=["x", "y", "n_entries", "n_cases"]).assign(curve="decision")
