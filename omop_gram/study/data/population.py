"""Who is studied or scored, and from which day. An entry is a person with an index date.

`at_risk` is the one rule for training, testing and scoring, and reads nothing from after the index date.
"""

import logging
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from omop_gram.ragged import ranges
from omop_gram.study.data.follow_up import CENSORED, DEATH, OUTCOME
from omop_gram.study.data.observation import stop_before
from omop_gram.study.data.records import NEVER, YEAR, as_dates
from omop_gram.study.data.scope import Scope
from omop_gram.study.data.source import Source
from omop_gram.study.definition import Design

log = logging.getLogger(__name__)

CURRENT_DAYS = 2 * YEAR  # Where leaving is not recorded, someone with a diagnosis this recent is a patient still.
_SLOW_START = 31  # days by which the first diagnoses may follow the true start of the records
_AROUND_DEATH = 30  # days by which enrolment may end before a death, or a diagnosis be dated after it


@dataclass(frozen=True)
class Population:
    entries: pd.DataFrame  # person, day and, in a study, label, days and ending
    steps: list[tuple[str, int, int, int | None]] = field(default_factory=list)

    def keep(self, reason: str, kept: np.ndarray | pd.Series | bool = True) -> Population:
        entries = self.entries[np.broadcast_to(kept, len(self.entries))].reset_index(drop=True)
        cases = int(entries.label.sum()) if "label" in entries else None
        return Population(entries, [*self.steps, (reason, len(entries), entries.person.nunique(), cases)])

    @property
    def attrition(self) -> pd.DataFrame:
        """What remains after each step."""
        table = pd.DataFrame(self.steps, columns=["reason", "n_entries", "n_people", "n_cases"])
        return table.astype({"n_cases": "Int64"}).rename_axis("step").reset_index()

    def explained(self) -> str:
        return "; ".join(f"{reason}: {entries:,}" for reason, entries, *_ in self.steps)


def study_population(source: Source, design: Design, scope: Scope | None = None, day: int | None = None) -> Population:
    """The cohort's entries, or else everyone on `day` or in each year before the end; with what became of them."""
    end = _end_of_follow_up(source, design)
    if source.cohort is not None:
        first, entries = "Entries of the target cohort", source.cohort
    else:
        first = "Yearly index dates"
        entries = _yearly(source, design, min(end, source.today)) if day is None else _everyone(source, day)
    entries = _followed(_with_periods(entries, source), source, design, end)
    study = at_risk(Population(entries).keep(first), source, design, scope)
    study = study.keep("No outcome before the time at risk", study.entries.is_new)
    study = study.keep("Followed into the time at risk", study.entries.days > 0)
    if design.deaths == "exclude":
        closes = study.entries.day + design.gap_days + design.horizon_days
        study = study.keep("Alive at the horizon", _deaths(source, study.entries) > np.minimum(closes, end))
    return replace(study, entries=study.entries[["person", "day", "label", "days", "ending"]])


def scored_population(source: Source, design: Design, scope: Scope | None = None) -> Population:
    """The cohort's entries, or else everyone as of one day. It needs nothing from after that day."""
    if source.cohort is None:
        first, entries = f"People on {as_dates(source.today)}", _everyone(source, source.today)
    else:
        first, entries = "Entries of the target cohort", source.cohort
    scored = Population(_with_periods(entries, source)).keep(first)
    if source.cohort is not None and source.as_of is not None:
        scored = scored.keep(f"On or before {as_dates(source.as_of)}", scored.entries.day <= source.as_of)
    scored = at_risk(scored, source, design, scope)
    if source.cohort is None and not (is_open := is_still_open(scored.entries, source, design)).all():
        scored = scored.keep("No death or outcome recorded since", is_open)
    return replace(scored, entries=scored.entries[["person", "day"]])


def at_risk(found: Population, source: Source, design: Design, scope: Scope | None) -> Population:
    """`scope` is that of the model which is to score them, if it exists yet."""
    records = source.records
    if source.members is not None:
        found = found.keep("In the patient set", found.entries.person.isin(source.members))
    found = found.keep("Alive on the index date", _deaths(source, found.entries) > found.entries.day)
    if source.period_kind == "enrolment":
        found = found.keep("Enrolled on the index date", found.entries.start.notna())
    if source.cohort is None and "events" in (source.period_kind, scope and scope.periods):
        found = found.keep("A diagnosis in the two years before", records.days_unseen(found.entries) < CURRENT_DAYS)
    if washout := design.washout(source.cohort is not None):
        found = found.keep(f"Observed for {washout} days before", found.entries.day - found.entries.start >= washout)
    if design.min_age is not None:
        found = found.keep(f"Aged {design.min_age} or over", records.ages(found.entries) >= design.min_age)
    if design.max_age is not None:
        found = found.keep(f"Aged {design.max_age} or under", records.ages(found.entries) < design.max_age + 1)
    if scope:
        found = found.keep(
            f"Of an age trained on ({scope.ages_described})", scope.has_ages(records.ages(found.entries))
        )
    if scope and not scope.has_undiagnosed:
        found = found.keep("A diagnosis known by the index date", records.days_unseen(found.entries) < NEVER)
    if design.lookback_days == 0:
        return found
    day = found.entries.day.to_numpy()
    reason = (
        "No earlier outcome" if design.lookback_days is None else f"No outcome in {design.lookback_days} days before"
    )
    return found.keep(reason, _latest_onset(found.entries, source, day) <= _looks_back_to(day, design))


def is_still_open(entries: pd.DataFrame, source: Source, design: Design) -> np.ndarray:
    """Whether each entry's person is, as far as is known, alive and without the outcome since the index date."""
    until = NEVER - 1 if source.as_of is None else source.as_of
    day = entries.day.to_numpy()
    latest = _latest_onset(entries, source, np.full(len(day), until))
    return (_deaths(source, entries) > until) & (latest <= _looks_back_to(day, design))


def is_observed(people: pd.Series, source: Source, day: int) -> np.ndarray:
    periods = source.periods
    is_covered = people.isin(periods.person[(periods.start <= day) & (day <= periods.end)]).to_numpy()
    return is_covered | (source.period_kind == "events")


def _end_of_follow_up(source: Source, design: Design) -> int:
    end = source.end_of_data
    earliest = -NEVER if source.cohort is None else source.cohort.day.min()
    if end < earliest + design.gap_days + design.horizon_days <= source.declared_end:
        dates = as_dates(end), as_dates(source.declared_end)
        log.warning("The records end on %s. The periods run to %s, and are trusted that nothing happened.", *dates)
        end = source.declared_end
    elif source.outcome_is_cohort:
        stop = stop_before(source.outcomes.known.to_numpy(), source.end_of_diagnoses)
        if stop is not None and earliest + design.gap_days + design.horizon_days <= stop:
            log.warning("The outcome cohort stops on %s, so follow-up does too. Generate it again.", as_dates(stop))
            end = stop
    return end if source.as_of is None else min(end, source.as_of)


def _everyone(source: Source, day: int) -> pd.DataFrame:
    return pd.DataFrame({"person": np.arange(len(source.records.people)), "day": day})


def _yearly(source: Source, design: Design, end: int) -> pd.DataFrame:
    """Whole years before the end, so that they fall in the season of scoring. No visit has a say in these dates."""
    periods = source.periods
    last = np.minimum(periods.end, _deaths(source, periods))
    if source.period_kind == "events":  # `at_risk` would drop the later ones.
        last = np.minimum(
            last, source.records.seen.latest.reindex(periods.person, fill_value=-NEVER).to_numpy() + CURRENT_DAYS
        )
    start = np.maximum(periods.start.to_numpy(), source.start_of_diagnoses + design.washout(False) - _SLOW_START)
    fewest, most = np.maximum(-((last.to_numpy() - end) // YEAR), 1), (end - start) // YEAR
    counts = np.maximum(most - fewest + 1, 0)
    return pd.DataFrame(
        {"person": np.repeat(periods.person.to_numpy(), counts), "day": end - YEAR * ranges(fewest, counts)}
    )


def _with_periods(entries: pd.DataFrame, source: Source) -> pd.DataFrame:
    """Sorted, each with the `start` of the period that holds it, if any does, and its `end`."""
    entries = entries[["person", "day"]].drop_duplicates().sort_values("day")
    joined = pd.merge_asof(entries, source.periods.sort_values("start"), left_on="day", right_on="start", by="person")
    joined = joined.assign(start=joined.start.where(joined.day <= joined.end), end=joined.end.fillna(NEVER).astype(int))
    return joined.sort_values(["person", "day"], ignore_index=True)


def _followed(entries: pd.DataFrame, source: Source, design: Design, end: int) -> pd.DataFrame:
    """To the outcome, death, leaving or the end of the data. Someone who dies in the gap dies on the first day."""
    opens, death = entries.day.to_numpy() + design.gap_days, _deaths(source, entries)
    last = np.minimum(entries.end.to_numpy(), end)
    dies = death <= np.minimum(last + _AROUND_DEATH, end)
    last = np.where(dies, np.maximum(death, opens + 1), last)
    outcomes = source.outcomes if source.as_of is None else source.outcomes[source.outcomes.known <= source.as_of]
    onset = _nearest(entries, opens + 1, outcomes, "onset", "forward", NEVER)
    ending = np.select([onset <= last + dies * _AROUND_DEATH, dies], [OUTCOME, DEATH], CENSORED)
    days = np.minimum(onset, last) - opens
    is_new = _nearest(entries, opens, outcomes, "onset", "backward", -NEVER) <= _looks_back_to(entries.day, design)
    label = is_new & (ending == OUTCOME) & (days <= design.horizon_days)
    return entries.assign(days=days, ending=ending, label=label, is_new=is_new)


def _looks_back_to(day: np.ndarray | pd.Series, design: Design) -> np.ndarray | pd.Series | int:
    return -NEVER if design.lookback_days is None else day - min(design.lookback_days, NEVER // 2)


def _latest_onset(entries: pd.DataFrame, source: Source, known_by: np.ndarray) -> np.ndarray:
    outcomes = source.outcomes.sort_values(["known", "onset"])
    outcomes = outcomes.assign(onset=outcomes.groupby("person").onset.cummax())
    return _nearest(entries, known_by, outcomes, "known", "backward", -NEVER)


def _nearest(
    entries: pd.DataFrame, days: np.ndarray, outcomes: pd.DataFrame, column: str, direction: str, otherwise: int
) -> np.ndarray:
    """For each entry, the onset of its person's outcome whose `column` is on that day or nearest in that direction."""
    asked = pd.DataFrame({"person": entries.person.to_numpy(), "at": days}, dtype=np.int64).sort_values("at")
    known = (
        outcomes.assign(at=outcomes[column])[["person", "at", "onset"]]
        .astype(np.int64)
        .sort_values("at", kind="stable")
    )
    found = pd.merge_asof(asked, known, on="at", by="person", direction=direction).set_axis(asked.index)
    return found.onset.sort_index().fillna(otherwise).to_numpy(np.int64)


def _deaths(source: Source, entries: pd.DataFrame) -> np.ndarray:
    return source.records.people.death.to_numpy()[entries.person]
