"""Runs the rule that scores people as of earlier dates, and sets its risks beside what then happened."""

import numpy as np
import pandas as pd

from omop_gram.study.data import splits
from omop_gram.study.data.follow_up import FollowUp
from omop_gram.study.data.population import study_population
from omop_gram.study.data.records import YEAR, as_dates
from omop_gram.study.data.scope import Scope
from omop_gram.study.evaluation.metrics import CALIBRATION, evaluate
from omop_gram.study.experiment import Experiment
from omop_gram.study.models.risk_model import RiskModel

DATES = 6  # half a year apart, so that some are days on which nobody was trained
JUST_SEEN = 30  # days
COLUMNS = ["index_date", "subgroup", "n_entries", "n_cases", "observed", "expected", "value", "low", "high"]
_TOLERATED = {"all": 1.1, "top tenth": 1.2, "just seen": 1.25}  # observed over expected, or the reverse
_WHOSE = {
    "all": "overall",
    "top tenth": "for the top tenth",
    "just seen": f"for people seen in the last {JUST_SEEN} days",
}
_TOO_WIDE = 2  # an interval's upper end over its lower


def replayed(study: Experiment, model: RiskModel, scope: Scope) -> pd.DataFrame:
    """The test people's entries on those dates, with a `risk`. A target cohort has its own dates."""
    source, design = study.source, study.design
    if source.cohort is None:
        latest = min(source.today, source.end_of_data) - design.gap_days - design.horizon_days
        found = [study_population(source, design, scope, latest - step * YEAR // 2).entries for step in range(DATES)]
        entries = pd.concat(found).sort_values(["person", "day"], ignore_index=True)
        entries["person_id"] = source.records.people.person_id.to_numpy()[entries.person]
        entries = entries[splits.is_held_out(entries.person_id.to_numpy(), study.seed, study.test_part)]
    else:
        entries = study.cohort.entries.query("is_test")
    risks = model.risks(study.sample(entries).histories) if len(entries) else []
    return entries.assign(risk=risks, is_just_seen=source.records.days_unseen(entries) < JUST_SEEN)


def backtest(entries: pd.DataFrame, horizon: int) -> pd.DataFrame:
    """Observed over expected for all dates together, which has no `index_date`, and then for each.

    A cohort's many dates are cut into stretches, each named by its first day.
    """
    if entries.day.nunique() > DATES:
        entries = entries.assign(
            day=entries.day.groupby(pd.qcut(entries.day, DATES, duplicates="drop")).transform("min")
        )
    entries = entries.assign(is_top=entries.groupby("day").risk.rank(pct=True) > 0.9)
    rows = []
    for day, dated in [(None, entries), *entries.groupby("day")]:
        for subgroup, part in {
            "all": dated,
            "top tenth": dated[dated.is_top],
            "just seen": dated[dated.is_just_seen],
        }.items():
            follow_up = FollowUp.of(part)
            if len(part) and follow_up.reaches(horizon):
                labels, ids = follow_up.cases(horizon), part.person_id.to_numpy()
                found = evaluate({"": part.risk.to_numpy()}, labels, ids, CALIBRATION, follow_up.weights(horizon))
                observed, expected, ratio = (row for _, row in found.iterrows())
                where = pd.NaT if day is None else pd.Timestamp(as_dates(day)[()]), subgroup, len(part), labels.sum()
                rows.append((*where, observed.value, expected.value, ratio.value, ratio.low, ratio.high))
    return pd.DataFrame(rows, columns=COLUMNS)


def calibration_verdict(table: pd.DataFrame) -> str:
    """Says plainly whether the risks can be taken at face value."""
    pooled = table[table.index_date.isna()].dropna(subset="low")
    if pooled.empty:
        return "Whether the risks are calibrated is unknown: too few cases followed the dates of the backtest."
    faults = [
        f"too {'low' if row.value > 1 else 'high'} {_WHOSE[row.subgroup]}"
        for row in pooled.itertuples()
        if not row.low <= 1 <= row.high and abs(np.log(row.value + 1e-9)) > np.log(_TOLERATED[row.subgroup])
    ]
    overall = pooled.iloc[0]
    if faults:
        opening = f"The risks are not calibrated: they are {' and '.join(faults)}."
    elif overall.high > _TOO_WIDE * overall.low:
        opening = "There are too few cases to tell whether the risks are calibrated."
    else:
        opening = "The risks are calibrated, as far as these data can show."
    figures = (
        f"{row.value:.2f} ({row.low:.2f} to {row.high:.2f}) {_WHOSE[row.subgroup]}" for row in pooled.itertuples()
    )
    return f"{opening} In the backtest, observed over expected was {', '.join(figures)}."
