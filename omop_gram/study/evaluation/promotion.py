"""Whether a retrained model may take the place of the current one."""

import numpy as np
import pandas as pd

from omop_gram.errors import InputError
from omop_gram.study.data import splits
from omop_gram.study.evaluation.metrics import LEAST_IN_GROUP, evaluate
from omop_gram.study.models.risk_model import RiskModel, Sample
from omop_gram.study.models.saved_model import Origin


def require_comparable(current: Origin, new: Origin) -> None:
    def task(origin: Origin) -> dict[str, object]:
        design = origin.design
        window = design.gap_days, design.horizons, design.lookback_days
        return {
            "seed": origin.seed,
            "hierarchy": origin.hierarchy,
            "outcome": origin.outcome_name,
            "time at risk": window,
        }

    if differing := [name for name, value in task(new).items() if value != task(current)[name]]:
        raise InputError(
            f"The current model has another {' and '.join(differing)}, so the two cannot be compared on people "
            "whom neither trained on. Save the new one in another folder, or without --keep-better."
        )


def against_current(retrained: RiskModel, current: RiskModel, test: Sample, seed: int) -> pd.DataFrame:
    """A split by time also tests on latecomers, whom a model with another split may have trained on."""
    test = test.take(np.flatnonzero(splits.is_held_out(test.person_ids, seed)))
    if min(test.labels.sum(), (~test.labels).sum()) < LEAST_IN_GROUP:
        raise InputError("Too few cases among the people whom neither model trained on to compare the two.")
    risks = {"retrained": retrained.risks(test.histories), "current": current.risks(test.histories)}
    found = evaluate(risks, test.labels, test.person_ids, weights=test.weights)
    return found.assign(subgroup="all", horizon_days=test.horizons[0])


def is_worse(compared: pd.DataFrame) -> bool:
    """By the Brier score, which weighs ranking and calibration together; or by a loss of AUROC beyond chance."""
    figures = compared.set_index(["model", "metric"])
    return (
        figures.value["retrained", "brier"] > figures.value["current", "brier"]
        or figures.high["current", "auroc_lead"] < 0
    )
