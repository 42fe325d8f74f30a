"""A warehouse as a study sees it: the records, the outcomes, and the days on which each person was observed."""

from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd

from omop_gram.errors import InputError
from omop_gram.study.data.observation import (
    LONGEST_SILENCE,
    PeriodKind,
    end_of_data,
    enrolment_end,
    last_day,
    runs_beyond,
)
from omop_gram.study.data.records import NEVER, Meanings, Records, as_dates

_FURTHEST_AHEAD = 31  # days beyond the end of the data


@dataclass(frozen=True)
class Source:
    records: Records
    meanings: Meanings
    described: str
    ancestors: pd.DataFrame  # the rows of `code_ancestor`
    period_kind: PeriodKind
    heart_failure: pd.DataFrame  # its diagnoses, whatever the outcome is
    outcomes: pd.DataFrame  # person, onset, known: every record of the outcome
    outcome_is_cohort: bool = False
    cohort: pd.DataFrame | None = None  # person, day: the user's entries
    members: np.ndarray | None = None  # the people of a patient set
    as_of: int | None = None  # the day that the user chose, after which nothing counts
    groups: pd.DataFrame = field(default_factory=pd.DataFrame)  # by person, a column each for race and ethnicity

    def on(self, day: date | str) -> Source:
        """As it stood on that day. Long after the data end, everyone would seem to have stayed away."""
        try:
            number = (date.fromisoformat(str(day)[:10]) - date(1970, 1, 1)).days
        except ValueError:
            raise InputError("--as-of takes a date such as 2024-12-31.") from None
        if number > max(self.end_of_data + _FURTHEST_AHEAD, self.declared_end):
            raise InputError(
                f"--as-of is over {_FURTHEST_AHEAD} days after the end of the data, {as_dates(self.end_of_data)}."
            )
        return replace(self, as_of=number)

    def first_outcome(self, column: str) -> np.ndarray:
        days = np.full(len(self.records.people), NEVER)
        np.minimum.at(days, self.outcomes.person.to_numpy(), self.outcomes[column].to_numpy())
        return days

    @cached_property
    def end_of_data(self) -> int:
        """Deaths count only where they are the outcome: a linked register may run years beyond the diagnoses."""
        known = self.outcomes.known.to_numpy()
        if self.outcome_is_cohort and runs_beyond(known, self.end_of_diagnoses):
            return end_of_data([self.records.seen.latest.to_numpy(), known], self._enrolment_end)
        return self.end_of_diagnoses

    @cached_property
    def end_of_diagnoses(self) -> int:
        return end_of_data([self.records.seen.latest.to_numpy()], self._enrolment_end)

    @cached_property
    def start_of_diagnoses(self) -> int:
        """Periods may begin years before it, when no outcome could have been recorded."""
        return -last_day(-self.records.seen.earliest.to_numpy())

    @property
    def today(self) -> int:
        """The day on which people are scored. After the last diagnoses, everyone would seem to have stayed away."""
        if self.as_of is not None:
            return self.as_of
        return self.end_of_diagnoses if self.cohort is None else self.end_of_data

    @property
    def declared_end(self) -> int:
        """The end of the data according to the periods, which may run some way beyond the last record."""
        declared = self._enrolment_end or -NEVER
        return declared if 0 < declared - self.end_of_data <= LONGEST_SILENCE else self.end_of_data

    @cached_property
    def periods(self) -> pd.DataFrame:
        """`person`, `start` and `end`, which is NEVER for someone who is not known to have left."""
        periods = self._joined_periods
        if self._enrolment_end is not None:
            return periods.assign(end=periods.end.mask(periods.end >= self._enrolment_end, NEVER))
        starts = pd.concat([periods.set_index("person").start, self.records.seen.earliest])
        return starts.groupby(level=0).min().rename_axis("person").reset_index(name="start").assign(end=NEVER)

    @cached_property
    def _joined_periods(self) -> pd.DataFrame:
        periods = self.records.recorded_periods.sort_values(["person", "start", "end"])
        reach = periods.groupby("person").end.cummax()
        is_new = (periods.person != periods.person.shift()) | (periods.start > reach.shift() + 1)
        return periods.groupby(is_new.cumsum()).agg({"person": "first", "start": "first", "end": "max"})

    @cached_property
    def _enrolment_end(self) -> int | None:
        """The day until which those who have not left are enrolled."""
        periods = self._joined_periods
        if self.period_kind == "events" or periods.empty:
            return None
        is_alive = self.records.people.death.to_numpy()[periods.person] == NEVER
        return enrolment_end(periods[is_alive | ~is_alive.any()].groupby("person").end.max().to_numpy())
