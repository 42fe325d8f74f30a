"""Whether a retrained model may take the place of the current one."""

import pandas as pd

from omop_gram.errors import InputError
from omop_gram.study.models.saved_model import Origin


def require_comparable(current: Origin, new: Origin) -> None:
    def task(origin: Origin) -> dict[str, object]:
        window = origin.design.gap_days, origin.design.horizon_days
        return {"seed": origin.seed, "hierarchy": origin.hierarchy, "outcome": origin.outcome, "time at risk": window}

    if differing := [name for name, value in task(new).items() if value != task(current)[name]]:
        raise InputError(
            f"The current model has another {' and '.join(differing)}, so the two cannot be compared on people "
            "whom neither trained on. Save the new one in another folder, or without --keep-better."
        )


def is_worse(compared: pd.DataFrame) -> bool:
    """By the Brier score, which weighs ranking and calibration together; or by a loss of AUROC beyond chance."""
    figures = compared.set_index(["model", "metric"])
    return (
        figures.value["retrained", "brier"] > figures.value["current", "brier"]
        or figures.high["current", "auroc_lead"] < 0
    )
