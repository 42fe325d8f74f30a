"""The list that a clinic works from: the people who are at risk today, highest first, with reasons in words."""

import numpy as np
import pandas as pd

from omop_gram.study.data.population import is_observed, is_still_open
from omop_gram.study.data.records import Meanings
from omop_gram.study.data.source import Source
from omop_gram.study.definition import Design

REASONS = 4
_LEAST_EFFECT = 0.05  # in log odds
_COLUMNS = ["person_id", "index_date", "gap_days", "horizon_days", "risk", "reasons", "model_id"]


def work_list(scored: pd.DataFrame, source: Source, design: Design) -> pd.DataFrame:
    """Each person's latest entry, if its time at risk is not over and they have not died, left or had the outcome."""
    rows = scored.sort_values("day").drop_duplicates("person", keep="last")
    rows = rows[(rows.day + design.gap_days + design.horizon_days > source.today)]
    rows = rows[is_still_open(rows, source, design) & is_observed(rows.person, source, source.today)]
    rows = rows.sort_values(["risk", "person_id"], ascending=[False, True], ignore_index=True)
    return rows[_COLUMNS].assign(rank=rows.index + 1)


def with_changes(listed: pd.DataFrame, last: pd.DataFrame) -> pd.DataFrame:
    """Someone who was not on the `last` list, at the same horizon, has no previous risk."""
    before = last[["person_id", "horizon_days", "risk"]].rename(columns={"risk": "previous_risk"})
    return listed.merge(before, how="left").assign(change=lambda rows: rows.risk - rows.previous_risk)


def flagged(listed: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """In the columns of OHDSI's cohort table. An entry lasts to its horizon."""
    high = listed[listed.risk >= threshold]
    end = high.index_date + pd.to_timedelta(high.gap_days + high.horizon_days, "D")
    return pd.DataFrame({"subject_id": high.person_id, "cohort_start_date": high.index_date, "cohort_end_date": end})


def reasons(effects: pd.DataFrame, of_age: np.ndarray, ages: np.ndarray, meanings: Meanings) -> np.ndarray:
    """For each history, what raises its risk most. A disease's codes count together, under the strongest one's name."""
    disease = pd.factorize(np.array([meanings.diseases.get(code, code) for code in meanings.codes], object))[0]
    names = np.array([meanings.names.get(code, code).replace(";", ",") for code in meanings.codes], object)
    by_code = effects.groupby(["history", "code"], as_index=False).effect.sum().sort_values("effect", kind="stable")
    by_disease = by_code.groupby(["history", disease[by_code.code]]).agg(
        effect=("effect", "sum"), code=("code", "last")
    )
    diagnosed = by_disease.reset_index("history").assign(text=names[by_disease.code])
    aged = pd.DataFrame(
        {"history": np.arange(len(ages)), "effect": of_age, "text": [f"Age {age:.0f}" for age in np.floor(ages)]}
    )
    found = pd.concat([diagnosed, aged[~np.isnan(ages)]], ignore_index=True).query(f"effect >= {_LEAST_EFFECT}")
    found = found.sort_values("effect", ascending=False, kind="stable")
    texts = np.full(len(ages), "", object)
    for place, rows in found.groupby(found.groupby("history").cumcount().clip(upper=REASONS)):
        if place < REASONS:
            texts[rows.history] += "; " * (place > 0) + rows.text.to_numpy(object)
    return texts
