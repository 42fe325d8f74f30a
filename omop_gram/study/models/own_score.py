"""The user's own score, such as a clinical one, as one more baseline."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import special

from omop_gram.errors import InputError
from omop_gram.files import read_table
from omop_gram.files.reading import typed
from omop_gram.study.data.records import NEVER
from omop_gram.study.evaluation.metrics import LEAST_IN_GROUP
from omop_gram.study.models import logistic
from omop_gram.study.models.risk_model import Sample

log = logging.getLogger(__name__)


def read_scores(path: str | Path) -> pd.DataFrame:
    """`person_id`, `score`, and the `day` from which the score was known."""
    rows = read_table(path, ["person_id", "score"], ["index_date"])
    columns = {"person_id": typed(rows, "person_id", pa.int64()), "score": typed(rows, "score", pa.float64())}
    dates = typed(rows, "index_date", pa.date32()) if "index_date" in rows else pa.repeat(-NEVER, len(rows))
    scores = pa.table(columns | {"day": dates.cast(pa.int32()).cast(pa.int64())}).drop_null().to_pandas()
    scores = scores[np.isfinite(scores.score)].drop_duplicates()
    if scores.duplicated(["person_id", "day"]).any():
        raise InputError(f"{path} gives one person two scores for the same day. Date them in a column index_date.")
    return scores.sort_values("day")


def own_score(scores: pd.DataFrame, training: Sample, test: Sample) -> np.ndarray:
    """Risks, NaN where there is no score. Probabilities stand as they are; points are calibrated in training."""
    known, found = (_latest(scores, sample.entries) for sample in (training, test))
    rows = ~np.isnan(known)
    if (cases := training.labels[rows].sum()) < LEAST_IN_GROUP:
        raise InputError(f"--baseline-score has a score, dated by the index date, for only {cases} of the cases.")
    if scores.score.between(0, 1).all() and not scores.score.isin([0, 1]).all():
        return found
    centre, spread = known[rows].mean(), known[rows].std() or 1
    standard = (known[rows] - centre) / spread
    slope, intercept = logistic.exact(standard, training.labels[rows], np.zeros(1), 1e-3, unseen=training.unseen[rows])
    return special.expit(slope * (found - centre) / spread + intercept)


def _latest(scores: pd.DataFrame, entries: pd.DataFrame) -> np.ndarray:
    asked = entries[["person_id", "day"]].reset_index(drop=True).sort_values("day")
    return pd.merge_asof(asked, scores, on="day", by="person_id").score.set_axis(asked.index).sort_index().to_numpy()
