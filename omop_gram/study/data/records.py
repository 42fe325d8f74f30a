"""Everyone's diagnoses, at eight bytes each. Dates are days since 1970, and a person is a row of `people`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from omop_gram.errors import InputError

NEVER = 10**7  # a day after any date
YEAR = 365
VISIT_TYPES = ("inpatient", "emergency", "outpatient")  # anything else is type 3

_FIRST_DAY, _DAY_BITS = -25_567, 17  # 1900 to 2258; a date outside counts as that end
_TYPE_BITS = 2

AncestorsByCode = Mapping[str, Sequence[str]]  # nearest first


class DiagnosisRows(NamedTuple):
    person: np.ndarray
    day: np.ndarray  # when it could first be known
    code: np.ndarray  # a position in `Records.codes`
    visit_type: np.ndarray


def as_dates(days: np.ndarray | pd.Series) -> np.ndarray:
    return np.asarray(days, np.int64).astype("datetime64[D]")


def by_node(ancestors: pd.DataFrame) -> AncestorsByCode:
    """Of rows of `code_ancestor`."""
    found: dict[str, list[str]] = {}
    for node, ancestor in zip(ancestors.vocabulary_id + ":" + ancestors.code, ancestors.ancestor.tolist(), strict=True):
        found.setdefault(node, []).append(ancestor)
    return found


def split_nodes(nodes: Iterable[str]) -> pd.DataFrame:
    return pd.DataFrame([node.split(":", 1) for node in nodes], columns=["vocabulary_id", "code"])


@dataclass(frozen=True)
class Records:
    codes: list[str]  # sorted, such as "ICD9CM:401.9"
    people: pd.DataFrame  # sorted by person_id, with birth_year, sex and death
    recorded_periods: pd.DataFrame  # person, start, end
    packed: np.ndarray  # one sorted integer for each diagnosis: person, day, code, visit type

    @classmethod
    def of(
        cls, codes: list[str], people: pd.DataFrame, periods: pd.DataFrame, count: int, batches: Iterable[DiagnosisRows]
    ) -> Self:
        """`batches` hold at most `count` diagnoses, in any order."""
        if len(people).bit_length() + len(codes).bit_length() + _DAY_BITS + _TYPE_BITS > 63:
            raise InputError(f"{len(people):,} people with {len(codes):,} codes are too many to study at once.")
        packed, filled = np.empty(count, np.int64), 0
        for batch in batches:
            coded = _visit_key(batch.person, batch.day) << len(codes).bit_length() | batch.code
            packed[filled : filled + len(coded)] = coded << _TYPE_BITS | batch.visit_type
            filled += len(coded)
        packed[:filled].sort()
        return cls(codes, people, periods, packed[:filled])

    def diagnoses(self, rows: np.ndarray | slice) -> DiagnosisRows:
        packed = self.packed[rows]
        visit = packed >> self._visit_shift
        return DiagnosisRows(
            person=visit >> _DAY_BITS,
            day=(visit & (2**_DAY_BITS - 1)).astype(np.int32) + _FIRST_DAY,
            code=((packed & (2**self._visit_shift - 1)) >> _TYPE_BITS).astype(np.int32),
            visit_type=(packed & (2**_TYPE_BITS - 1)).astype(np.int8),
        )

    def known(self, person: np.ndarray, day: np.ndarray | int = NEVER) -> tuple[np.ndarray, np.ndarray]:
        """The first row of each person's diagnoses, and how many of them were known by that day."""
        first = np.searchsorted(self.packed, _visit_key(person, -NEVER) << self._visit_shift)
        return first, np.searchsorted(self.packed, (_visit_key(person, day) + 1) << self._visit_shift) - first

    def ages(self, person: np.ndarray, day: np.ndarray) -> np.ndarray:
        """In years, of someone born in mid-year; NaN without a birth year."""
        return 1969.5 + day / 365.2425 - self.people.birth_year.to_numpy()[person]

    @cached_property
    def periods(self) -> pd.DataFrame:
        """Those that touch are joined. Each ends by death, and one left open (until 2099, say) ends with the data."""
        periods = self.recorded_periods.sort_values(["person", "start", "end"])
        reach = periods.groupby("person").end.cummax()
        is_new = (periods.person != periods.person.shift()) | (periods.start > reach.shift() + 1)
        periods = periods.groupby(is_new.cumsum()).agg({"person": "first", "start": "first", "end": "max"})
        end = periods.end.mask(periods.end > self._last_day + 2 * YEAR, self._last_day)
        periods["end"] = np.minimum(end, self.people.death.to_numpy()[periods.person])
        return periods[periods.start <= periods.end].reset_index(drop=True)

    @cached_property
    def _last_day(self) -> int:
        """Of the diagnoses, but for a few that stand ten years after all others: those dates are mistakes."""
        first, count = self.known(np.arange(len(self.people)))
        days = np.sort(self.diagnoses((first + count - 1)[count > 0]).day)
        latest = days[-1 - len(days) // 100 :]
        return int(latest[np.argmax(np.diff(latest, append=NEVER) > 10 * YEAR)])

    @property
    def _visit_shift(self) -> int:
        return len(self.codes).bit_length() + _TYPE_BITS


def _visit_key(person: np.ndarray, day: np.ndarray | int) -> np.ndarray:
    return person.astype(np.int64) << _DAY_BITS | np.clip(day - _FIRST_DAY, 0, 2**_DAY_BITS - 1)
