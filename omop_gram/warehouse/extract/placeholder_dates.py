"""The dates that ETLs write for "unknown" or "not yet". Today's date is no guide, as many warehouses shift theirs."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from typing import Self

# Days that are customary stand-ins, but real in a warehouse that has other visits in their year.
_CUSTOMARY = (
    date(1970, 1, 1),
    date(2038, 1, 19),
    date(2079, 6, 6),
    *(date(year, *day) for year in (2049, 2050, 2099, 2100, 2199, 2200) for day in ((1, 1), (12, 31))),
)
_LAST_UNSHIFTED_BIRTH_YEAR = 2098


@dataclass(frozen=True)
class RealDates:
    """What the macros in `common/diagnoses/dates.sql` let through."""

    placeholders: tuple[date, ...] = _CUSTOMARY
    last_birth_year: int = _LAST_UNSHIFTED_BIRTH_YEAR

    first = date(1901, 1, 2)  # Before it lie the zeros of most systems, and minus infinity.
    last = date(2249, 12, 31)  # After it lie their largest dates, and infinity.
    far_future = date(2038, 1, 1)  # A placeholder from here on stands for "not yet".
    first_birth_year, placeholder_birth_years = 1880, (1899, 1900)

    @classmethod
    def among(cls, years_with_visits: Collection[int]) -> Self:
        placeholders = tuple(day for day in _CUSTOMARY if day.year not in years_with_visits)
        # Without visits, nothing tells whether the dates are shifted.
        last_year = max(years_with_visits, default=cls.last.year)
        return cls(placeholders, max(last_year, _LAST_UNSHIFTED_BIRTH_YEAR))
