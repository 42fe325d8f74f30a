"""Tells a tool's word for null from the same word as text, such as NA for sodium."""

import re
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omop_gram.errors import InputError
from omop_gram.files.header import Header, plain

R_NULL = "NA"
SAS_NULL = "."
SQL_NULL = "NULL"
COPY_NULL = "\\N"
WORDS = (R_NULL, SAS_NULL, SQL_NULL, COPY_NULL, "null")  # The last is Databricks'.

_SAMPLE_ROWS = 5000
_REQUIRED_CODES = ("code", "sourcecode", "source_code", "concept_code")
_OPTIONAL_CODES = ("measurement_source_value", "concept_cd")
_UNITS = ("unit", "unit_source_value", "units_cd")  # No word for null names a unit.
_MNEMONIC = r"^\pL[^:]*$"  # A code such as K, beside which NA may be one too.
_NO_TEXT = r"^\s*([-+.]?\d|[SCDU]\s*$|$)|^(NA|\.|NULL|null|\\N)$"  # A number, a date, a flag, or nothing.


class Nulls:
    """Columns of numbers and dates show which word a file uses, since there it cannot be text."""

    def __init__(self, name: str, header: Header, is_text: Callable[[str], bool], assumed: Iterable[str]) -> None:
        """The `assumed` words are null until the file shows another way to write it."""
        self._name, self._is_text, self._assumed = name, is_text, set(assumed)
        seen = Counter(header.cells("|".join(map(re.escape, WORDS))) if not header.ruled else ())
        # The parser can tell one word from its quoted form, which is always text. It gives the bare one as null.
        self.watched = max(WORDS, key=seen.__getitem__)
        self._shown: set[str] = set()  # Words in the columns that hold no text, the empty one included.
        self._quotes_all_text = header.quoted and not _has_bare_text(header)
        self._quotes_na = self._quotes_all_text

    def emptied(self, columns: dict[str, pa.Array], rows: np.ndarray) -> dict[str, pa.Array]:
        """The columns, with empty text for each null."""
        self._learn({heading: cells[:_SAMPLE_ROWS] for heading, cells in columns.items()})
        if not self._shown:
            self._learn(columns)
        words = self._words()
        if self.watched == R_NULL and R_NULL in words and not self._quotes_na:
            self._quotes_na = any(_has(cells, R_NULL) for cells in columns.values())
        result = {}
        for heading, cells in columns.items():
            if cells.null_count:
                is_null = self.watched in words and not self._is_sodium(heading, cells, rows)
                is_null |= not self._shown and plain(heading) in _UNITS
                cells = cells.fill_null("" if is_null else self.watched)
            for word in words - {self.watched}:
                if (found := pc.equal(cells, word)).true_count:
                    cells = pc.if_else(found, "", cells)
            result[heading] = cells
        return result

    def _learn(self, columns: dict[str, pa.Array]) -> None:
        for heading, cells in columns.items():
            if self._is_text(plain(heading)):
                continue
            short = pc.unique(cells.filter(pc.less_equal(pc.binary_length(cells), len(SQL_NULL))))
            present = set(short.filter(pc.is_in(short, pa.array(["", *WORDS]))).to_pylist())
            news = (present | ({self.watched} if cells.null_count else set())) - self._shown
            if news and pc.all(pc.match_substring_regex(cells[:_SAMPLE_ROWS], _NO_TEXT), min_count=0).as_py():
                self._shown |= news

    def _words(self) -> set[str]:
        words = self._shown - {"", R_NULL}
        if not self._shown:
            words |= self._assumed
        # R leaves no number empty, so beside empty cells an NA is one that somebody typed.
        if self.watched == R_NULL and (self._quotes_all_text or self._shown == {R_NULL}):
            words.add(R_NULL)
        return words

    def _is_sodium(self, heading: str, cells: pa.Array, rows: np.ndarray) -> bool:
        """Whether a bare NA is a code although the file writes null so, as `write.csv(quote = FALSE)` does."""
        if self.watched != R_NULL or self._quotes_na:
            return False
        if plain(heading) in _OPTIONAL_CODES and pc.any(pc.match_substring_regex(cells, _MNEMONIC)).as_py():
            row = rows[pc.index(cells.is_null(), True).as_py()]
            raise InputError(
                f"{self._name}, row {row}, column {heading}: NA may be sodium or null, since the file writes null as "
                'NA and does not quote its text. Export it again with empty cells for null (in R, na = "").'
            )
        return plain(heading) in _REQUIRED_CODES


def _has(cells: pa.Array, word: str) -> bool:
    return bool(pc.equal(cells, word).true_count)


def _has_bare_text(header: Header) -> bool:
    unquoted = re.sub(r'"[^"]*("|$)', "", header.sample)
    return bool(re.search(rf"(^|\n|{re.escape(header.separator)})(?!(NA|NaN|Inf|TRUE|FALSE)\b)[A-Za-z]", unquoted))
