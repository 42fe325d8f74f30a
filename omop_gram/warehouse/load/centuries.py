"""Settles the century of two-digit years in births and ends, which lie outside the years that events do."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from omop_gram.errors import InputError
from omop_gram.files.dates import has_short_year

_OPEN_END = pd.Timestamp("1999-12-31")  # How 31-DEC-99 reads, although it mostly stands for 2099-12-31.
_CENTURY = pd.DateOffset(years=100)


def with_century(column: str, texts: pa.Array, cells: dict[str, pa.Array], rows: np.ndarray, file: str) -> pa.Array:
    """The column of `cells` that was read from `texts`, corrected by the rest of each row."""
    short = has_short_year(texts).fill_null(False).to_numpy(zero_copy_only=False)
    moments = _moments(cells[column])
    if column.startswith("birth_"):
        this_year = dt.date.today().year
        recent = short & (moments.dt.year >= 2000)
        # An age, also one at death, shows how late a person can have been born.
        latest = _numbers(cells, "year_of_birth").fillna(this_year - _numbers(cells, "age_in_years_num"))
        earlier = moments.dt.year > (latest + 1).fillna(this_year)
        if "death_date" in cells:
            earlier |= moments > _moments(cells["death_date"])
        if (unknown := recent & ~earlier & latest.isna()).any():
            raise InputError(
                f"{file}, row {rows[unknown.idxmax()]}, column {column}: a two-digit year of birth may lie in either "
                "century. Export dates with four-digit years."
            )
        moments = moments.mask(recent & earlier, moments - _CENTURY)
    elif (start := column.replace("end_", "start_")) != column:
        is_open = column == "valid_end_date" or (start in cells and _moments(cells[start]) > moments)
        moments = moments.mask(short & (moments.dt.normalize() == _OPEN_END) & is_open, moments + _CENTURY)
    return pa.array(moments).cast(cells[column].type, safe=False)


def _moments(values: pa.Array) -> pd.Series:
    return values.cast(pa.timestamp("us")).to_pandas()


def _numbers(cells: dict[str, pa.Array], column: str) -> pd.Series:
    values = cells.get(column, pa.nulls(len(next(iter(cells.values())))))
    return pc.cast(values, pa.float64()).to_pandas()
