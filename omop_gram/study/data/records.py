"""Everyone's diagnoses, at eight bytes each. Dates are days since 1970, and a person is a row of `people`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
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


@dataclass(frozen=True)
class Meanings:
    """What a warehouse's code numbers stand for."""

    codes: Sequence[str]  # such as "ICD9CM:401.9"
    ancestors: AncestorsByCode
    equivalents: Mapping[str, Sequence[str]] = field(default_factory=dict)  # in another revision or vocabulary
    diseases: Mapping[str, str] = field(default_factory=dict)  # the same for all the codes of one disease
    names: Mapping[str, str] = field(default_factory=dict)


class DiagnosisRows(NamedTuple):
    person: np.ndarray
    day: np.ndarray  # when it could first be known
    code: np.ndarray  # a position in `Records.codes`
    visit_type: np.ndarray


def as_dates(days: np.ndarray | pd.Series | int) -> np.ndarray:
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

    def ages(self, entries: pd.DataFrame) -> np.ndarray:
        """Of each `person` on their `day`: in years, of someone born in mid-year; NaN without a birth year."""
        return 1969.5 + entries.day.to_numpy() / 365.2425 - self.people.birth_year.to_numpy()[entries.person]

    def days_unseen(self, entries: pd.DataFrame) -> np.ndarray:
        """From each `person`'s latest diagnosis to their `day`; NEVER if there is none by then."""
        day = entries.day.to_numpy()
        first, count = self.known(entries.person.to_numpy(), day)
        return np.where(count > 0, day - self.diagnoses(np.maximum(first + count - 1, 0)).day, NEVER)

    @cached_property
    def seen(self) -> pd.DataFrame:
        """By person, the days of the `earliest` and the `latest` diagnosis of those who have any."""
        first, count = self.known(np.arange(len(self.people)))
        rows = {"earliest": first[count > 0], "latest": (first + count - 1)[count > 0]}
        days = {name: self.diagnoses(each).day for name, each in rows.items()}
        return pd.DataFrame(days, np.flatnonzero(count), dtype=np.int64)

    @property
    def _visit_shift(self) -> int:
        return len(self.codes).bit_length() + _TYPE_BITS


def _visit_key(person: np.ndarray, day: np.ndarray | int) -> np.ndarray:
    return person.astype(np.int64) << _DAY_BITS | np.clip(day - _FIRST_DAY, 0, 2**_DAY_BITS - 1)
