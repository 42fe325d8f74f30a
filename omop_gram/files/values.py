"""Text as numbers and dates. A spelling with two readings is settled by the file's other cells, or refused."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from omop_gram.errors import InputError
from omop_gram.files.dates import has_short_year, moments

NO_VALUE = pa.array(["", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "."])
# From here up, a spreadsheet saves a rounded exponent in place of the digits.
EXACT_IN_SPREADSHEETS = 10**11

_SURELY_DECIMAL = r"^\s*[-+]?(0{mark}\d+|\d{{4,}}{mark}\d+|[\d{other}\s\pZ]*\d{mark}(\d\d?|\d{{4,}})|[\d{other}]+{other}\d+{mark}\d+)([eE][-+]?\d+)?\s*$"  # noqa: E501
_NUMBER = r"[-+]?((\d{{1,3}}({other}\d{{3}})+|\d+)({mark}\d*)?|{mark}\d+)([eE][-+]?\d+)?"
_SLASHED = r"^\s*(?P<first>\d\d?)[/-](?P<second>\d\d?)[/-]\d{4}"


@dataclass
class Spelling:
    """How one file writes numbers and dates, as far as it has shown."""

    file: str
    separator: str = ","
    day_first: bool | None = None
    private: bool = False  # Errors show the shape of a value, not the value.
    decimal_mark: str | None = None
    with_short_years: set[str] = field(default_factory=set)  # The columns that have shown a two-digit year.

    def __post_init__(self) -> None:
        self._order_is_given = self.day_first is not None

    def learn(self, numbers: Iterable[pa.Array], dates: Iterable[pa.Array] = ()) -> None:
        numbers = list(numbers)
        if self.decimal_mark is None:
            present = [mark for mark in ".," if any(_any(pc.match_substring(column, mark)) for column in numbers)]
            seen = [mark for mark in present if any(_any(_surely_decimal(column, mark)) for column in numbers)]
            is_usual = not seen and "," in present and self.separator == ";"
            self.decimal_mark = seen[0] if len(seen) == 1 else "," if is_usual else None
        for column in dates if self.day_first is None else ():
            parts = pc.extract_regex(pc.unique(column), _SLASHED).drop_null()
            for position, day_first in (("first", True), ("second", False)):
                if _any(pc.greater(parts.field(position).cast(pa.int8()), 12)):
                    self.day_first = day_first

    def typed(self, cells: pa.Array, declared: pa.DataType, column: str, rows: np.ndarray) -> pa.Array:
        empty = pc.equal(cells, "")
        if not empty.false_count:
            return pa.nulls(len(cells), declared)
        cells = pc.if_else(empty, None, cells) if empty.true_count else cells
        if declared == pa.string():
            return cells
        # A cast that fails is slow, so it is tried on a few cells first.
        is_plain = self._plainly_typed(cells[:100], declared) is not None
        if is_plain and (quick := self._plainly_typed(cells, declared)) is not None:
            return quick
        encoded = pc.dictionary_encode(cells)
        texts = pc.utf8_trim_whitespace(pc.utf8_normalize(encoded.dictionary, "NFKC"))
        texts = pc.if_else(pc.is_in(pc.utf8_lower(texts), NO_VALUE), None, texts)
        try:
            is_date = pa.types.is_temporal(declared)
            values = self._dates(texts, column) if is_date else self._numbers(texts.to_pandas(), declared)
        except _UnreadableError as error:
            position, cause = error.args
            shown = encoded.dictionary[position].as_py()[:40]
            shown = "shaped like " + re.sub(r"[^\W\d]", "a", re.sub(r"\d", "9", shown)) if self.private else repr(shown)
            row = rows[pc.index(encoded.indices, position).as_py()]
            raise InputError(f"{self.file}, row {row}, column {column}: the value {shown} {cause}.") from None
        return values.cast(declared, safe=False).take(encoded.indices)

    @property
    def _dot_is_open(self) -> bool:
        """Whether `1.015` has two readings: semicolons go with decimal commas, and commas with decimal points."""
        return (self.separator, self.decimal_mark) in ((";", None), (",", ","))

    def _plainly_typed(self, cells: pa.Array, declared: pa.DataType) -> pa.Array | None:
        if (self.decimal_mark == "," or self._dot_is_open) and pa.types.is_floating(declared):
            return None
        try:
            if pa.types.is_temporal(declared):
                return cells.cast(pa.timestamp("us")).cast(declared, safe=False)
            values = cells.cast(declared)
        except pa.ArrowInvalid:
            return None
        return None if _any(pc.invert(pc.is_finite(values))) else values

    def _numbers(self, texts: pd.Series, declared: pa.DataType) -> pa.Array:
        mark = self.decimal_mark or "."
        other = "," if mark == "." else "."
        number = re.compile(_NUMBER.format(mark=re.escape(mark), other=re.escape(other)))
        values: list[float | int | None] = [None] * len(texts)
        for position, text in texts.dropna().items():
            text = re.sub(r"(?<=\d)[ '](?=\d{3}\b)", "", text).replace("\u2212", "-")
            if "," in text and self.decimal_mark is None and re.fullmatch(r"[-+\d,.]+", text):
                _refuse(position, "has a comma that may mark decimals or thousands. Save plain numbers, like 1234.5")
            if self._dot_is_open and re.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}", text):
                _refuse(position, "has a point that may mark decimals or thousands. Save plain numbers, like 1234.5")
            if not number.fullmatch(text):
                _refuse(position, "is not a number")
            value = Decimal(text.replace(other, "").replace(mark, "."))
            if pa.types.is_floating(declared) and value.adjusted() < 308:
                values[position] = float(value)
            elif "e" in text.lower() and abs(value) >= EXACT_IN_SPREADSHEETS:
                _refuse(position, "was rounded, as spreadsheets do to long ids. Export the file again")
            elif abs(value) >= 2**63 or value % 1:
                _refuse(position, "is not a whole number of at most 64 bits")
            else:
                values[position] = int(value)
        return pa.array(values, declared)

    def _dates(self, texts: pa.Array, column: str) -> pa.Array:
        values = moments(texts, self.day_first, self._order_is_given)
        short = has_short_year(texts)
        if (position := pc.index(pc.and_(values.is_null(), texts.is_valid()), True).as_py()) >= 0:
            if self.day_first is None and re.match(_SLASHED, texts[position].as_py()):
                _refuse(position, "may have its day or its month first. Say which with --date-order")
            if (
                short[position].as_py()
                and not self._order_is_given
                and not re.search("(?i)[a-z]{3}", texts[position].as_py())
            ):
                _refuse(position, "has no four-digit year. If the year comes last, give the rest with --date-order")
            _refuse(position, "is not a date like 2024-01-31")
        if short.true_count:
            self.with_short_years.add(column)
        return values


class _UnreadableError(Exception):
    pass


def _refuse(position: int, cause: str) -> NoReturn:
    raise _UnreadableError(position, cause)


def _surely_decimal(cells: pa.Array, mark: str) -> pa.Array:
    other = "," if mark == "." else r"\."
    return pc.match_substring_regex(cells, _SURELY_DECIMAL.format(mark=re.escape(mark), other=other))


def _any(flags: pa.Array) -> bool:
    return bool(pc.any(flags).as_py())
