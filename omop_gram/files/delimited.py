"""Streams the rows of a delimited file as text, however it was saved, and refuses one that is cut short."""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from omop_gram.encoding import Recoder
from omop_gram.errors import InputError
from omop_gram.files.escapes import CopyEscapes, SparkQuotes, holds
from omop_gram.files.header import RULE, Header
from omop_gram.files.lines import Lines
from omop_gram.files.nulls import COPY_NULL, SQL_NULL, Nulls

BLOCK_BYTES = 16 << 20  # Also the longest row.


@dataclass(frozen=True)
class Block:
    cells: pa.RecordBatch  # All text, and empty for null.
    rows: np.ndarray  # Numbered as a spreadsheet would.


def blocks(
    stream: IO[bytes],
    name: str,
    header: Header,
    is_text: Callable[[str], bool],
    *,
    encoding: str | None = None,
    quoting: bool = True,
    escapes: bool = True,
) -> Iterator[Block]:
    """The rows below the header that are not blank, in the columns that have a heading.

    `is_text` says which headings are sure to stand above text. Without `escapes`, every backslash is kept.
    """
    between_tabs = header.separator == "\t" and not header.quoted
    from_copy = between_tabs and bool(header.cells(re.escape(COPY_NULL))) and not header.cells(r'"[^\t]*"')
    quoting = quoting and not from_copy
    rewrite = SparkQuotes(name, header.separator).rewritten if escapes and quoting else bytes
    lines = Lines(stream, Recoder(name, encoding), rewrite)
    # Athena, which quotes nothing, has synonyms that read NULL.
    nulls = Nulls(name, header, is_text, assumed=[COPY_NULL, SQL_NULL] if quoting else [COPY_NULL])
    copy_escapes = CopyEscapes(from_copy)
    count = 0
    for batch, rows in _numbered_batches(lines, name, header, quoting, nulls.watched):
        columns = [_trimmed(column, header) for column in batch.columns]
        if (filler := _blank_rows(columns) | _repeated_headers(columns, header)).any():
            columns, rows = _without(columns, rows, filler)
        count += len(rows)
        named = {heading: column for heading, column in zip(header.names, columns, strict=True) if heading}
        columns = list(nulls.emptied(named, rows).values())
        if escapes and between_tabs:
            columns = copy_escapes.undone(columns)
        if (blank := _blank_rows(columns)).any():
            columns, rows = _without(columns, rows, blank)
        yield Block(pa.record_batch(columns, list(named)), rows)
    if lines.stated_rows not in (None, count):
        raise InputError(
            f"{name} may be cut short: its footer counts {lines.stated_rows:,} rows, but it has {count:,}. "
            "Export it again."
        )


def _numbered_batches(
    lines: Lines, name: str, header: Header, quoting: bool, null: str
) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
    ragged: list[arrow_csv.InvalidRow] = []
    next_row, last_cell = header.row + 1, ""
    for batch in _batches(lines, name, header, quoting, null, ragged):
        _refuse_ragged(ragged, name, header)
        if not len(batch):
            continue
        rows = np.arange(next_row, next_row + len(batch) + len(ragged))
        rows = rows[~np.isin(rows, [row.number for row in ragged])][: len(batch)] if ragged else rows
        next_row, last_cell = int(rows[-1]) + 1, batch.columns[-1][-1].as_py()
        _refuse_open_quote(batch, rows, name, header)
        yield batch, rows
    _refuse_ragged(ragged, name, header)
    if last_cell != "":
        raise InputError(f"{name}, row {next_row - 1}: a quote is opened and never closed. The file may be cut short.")


def _batches(
    lines: Lines, name: str, header: Header, quoting: bool, null: str, ragged: list[arrow_csv.InvalidRow]
) -> Iterator[pa.RecordBatch]:
    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip" if _is_filler(row, header) else "error"

    positions = [str(position) for position in range(len(header.names))]
    try:
        yield from arrow_csv.open_csv(
            io.BufferedReader(lines),
            arrow_csv.ReadOptions(
                column_names=positions, skip_rows=header.row, block_size=BLOCK_BYTES, use_threads=False
            ),
            arrow_csv.ParseOptions(
                delimiter=header.separator,
                quote_char=quoting and '"',
                newlines_in_values=quoting,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(positions, pa.string()),
                check_utf8=False,  # Recoding has.
                null_values=[null],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid:
        _refuse_ragged(ragged, name, header)
        raise InputError(f"{name} has a row longer than {BLOCK_BYTES >> 20} MB, or a quote that never ends.") from None


def _trimmed(cells: pa.Array, header: Header) -> pa.Array:
    if header.ruled:
        return pc.utf8_trim(cells, " \t\f")
    return pc.utf8_ltrim(cells, " ") if header.padded else cells


def _without(columns: list[pa.Array], rows: np.ndarray, unwanted: np.ndarray) -> tuple[list[pa.Array], np.ndarray]:
    kept = len(rows) - unwanted.sum()
    if unwanted[kept:].all():  # As at the end of every file. This copies nothing.
        return [column[:kept] for column in columns], rows[:kept]
    return [column.filter(~unwanted) for column in columns], rows[~unwanted]


def _blank_rows(columns: list[pa.Array]) -> np.ndarray:
    blank = np.ones(len(columns[0]), bool)
    for position, column in enumerate(columns):
        suspects = np.flatnonzero(blank)
        if not len(suspects):
            break
        blank[suspects] = _flags(pc.equal(pc.utf8_trim_whitespace(column.take(suspects) if position else column), ""))
    return blank


def _repeated_headers(columns: list[pa.Array], header: Header) -> np.ndarray:
    """A report has dashes below its header, and may repeat both on each page."""
    if not header.ruled:
        return np.zeros(len(columns[0]), bool)
    return np.logical_and.reduce(
        [
            _flags(pc.or_(pc.equal(column, heading), pc.match_substring_regex(column, "^-+$")))
            for heading, column in zip(header.names, columns, strict=True)
        ]
    )


def _flags(flags: pa.Array) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def _is_filler(row: arrow_csv.InvalidRow, header: Header) -> bool:
    return not row.text.strip(' \t\f`"' + header.separator) or (header.ruled and bool(re.fullmatch(RULE, row.text)))


def _refuse_ragged(ragged: list[arrow_csv.InvalidRow], name: str, header: Header) -> None:
    if ragged and not _is_filler(row := ragged[-1], header):
        too_few = row.actual_columns < row.expected_columns
        causes = (
            "The file may be cut short, or have" if too_few else f"Look for a {header.separator!r} outside quotes, or"
        )
        raise InputError(
            f"{name}, row {row.number}: it has {row.actual_columns} fields but the header has "
            f"{row.expected_columns}. {causes} a stray quote."
        )


def _refuse_open_quote(batch: pa.RecordBatch, rows: np.ndarray, name: str, header: Header) -> None:
    """A stray quote swallows rows up to the next one in its column, and still leaves the right number of fields."""
    separator, last = re.escape(header.separator), batch.num_columns - 1
    field = rf"[^{separator}\n]*"
    for before, column in enumerate(batch.columns):
        if not holds(column, b"\n"):
            continue
        rest_of_row = (
            rf"^{field}({separator}{field}){{{last - before}}}\n(.*\n)*({field}{separator}){{{before}}}{field}$"
        )
        shape = rf"\n({field}{separator}){{{max(last, 1)}}}" if before == last else rest_of_row
        if (swallowed := pc.index(pc.match_substring_regex(column, shape), True).as_py()) >= 0:
            raise InputError(f"{name}, row {rows[swallowed]}: a quote is opened and takes in the rows below it.")
