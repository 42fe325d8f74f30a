"""The kind of people that a model has learned from, and so may score."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from omop_gram.privacy import FEWEST_PATIENTS
from omop_gram.study.data.observation import PeriodKind
from omop_gram.study.data.records import NEVER
from omop_gram.study.data.source import Source

_FEWEST_OF_AN_AGE = 3  # people, so that a mistyped birth year or two cannot widen the range
AGEING = 2  # years: those who are scored are older than they were on the last index date of training


@dataclass(frozen=True)
class Scope:
    youngest: int | None  # None where no age was known
    oldest: int | None
    has_unknown_age: bool
    has_undiagnosed: bool  # people without any diagnosis by their index date
    periods: PeriodKind | None  # unknown for a model of format 1

    @classmethod
    def learn(cls, source: Source, entries: pd.DataFrame) -> Self:
        ages = pd.Series(source.records.ages(entries)).groupby(entries.person.to_numpy()).agg(["min", "max"])
        undiagnosed = entries.person[source.records.days_unseen(entries) == NEVER].nunique()
        known, youngest, oldest = ages.dropna(), None, None
        if len(known) >= _FEWEST_OF_AN_AGE:
            youngest = max(int(known["min"].nsmallest(_FEWEST_OF_AN_AGE).max()), 0)
            oldest = int(known["max"].nlargest(_FEWEST_OF_AN_AGE).min()) + AGEING
        has_unknown_age = len(ages) - len(known) >= FEWEST_PATIENTS
        return cls(youngest, oldest, has_unknown_age, undiagnosed >= FEWEST_PATIENTS, source.period_kind)

    @property
    def ages_described(self) -> str:
        return "unknown" if self.youngest is None else f"{self.youngest} to {self.oldest}"

    def has_ages(self, ages: np.ndarray) -> np.ndarray:
        """A model that knew no ages cannot tell whom it learned from, so it rules nobody out."""
        if self.youngest is None or self.oldest is None:
            return np.ones(len(ages), bool)
        return np.where(np.isnan(ages), self.has_unknown_age, (ages >= self.youngest) & (ages < self.oldest + 1))
