"""A study's latest risks, at the main horizon of the model that gave them."""

import pandas as pd

from omop_gram.warehouse import Results
from omop_gram.warehouse.results.tables.prediction import HF_ATTRITION, HF_PREDICTION, STUDY, of_study


def last_predictions(results: Results, study: str) -> pd.DataFrame:
    scored = results.read(of_study(HF_ATTRITION, study), population="scored")
    predictions = results.read(of_study(HF_PREDICTION, study), run_id=set(scored.run_id.tolist()))
    return at_main_horizon(predictions, results.read(STUDY, study=study))


def at_main_horizon(rows: pd.DataFrame, register: pd.DataFrame) -> pd.DataFrame:
    """The rows have a `model_id`. A model that the study's `register` lacks is of release 0.1.0, with one horizon."""
    main = rows.model_id.map(register.set_index("model_id").horizon_days)
    return rows[main.isna() | (rows.horizon_days.astype(float) == main)]
