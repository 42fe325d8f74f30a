"""Streams a delimited file as text, however it was saved: any separator, line end, and lines above the header."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from omop_gram.encoding import encoding_of
from omop_gram.errors import InputError

SEPARATORS = ",\t;|"
HEADER_WITHIN_LINES = 50
HEAD_BYTES = 1 << 20
BLOCK_BYTES = 16 << 20  # Also the longest row.


@dataclass(frozen=True)
class Header:
    names: list[str]
    row: int
    separator: str
    encoding: str
    quoted: bool
    padded: bool  # A space follows each separator.


@dataclass(frozen=True)
class Block:
    cells: pa.RecordBatch  # All text, never null.
    rows: np.ndarray  # Numbered as a spreadsheet would.


def plain(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip(" \t'\"\ufeff").lower())


def find_header(stream: IO[bytes], name: str, is_known: Callable[[str], bool]) -> Header | None:
    """The line, and the separator, that give the most known headings."""
    head = stream.read(HEAD_BYTES)
    if len(head) == HEAD_BYTES:
        while head[-1:] > b"\x7f":  # End on a whole character.
            head = head[:-2]
    encoding = "utf_16_be" if head.startswith(codecs.BOM_UTF16_BE) else encoding_of(head, name)
    best, most = None, 0
    lines = re.split(r"\r\n|\r|\n", head.decode(encoding), maxsplit=HEADER_WITHIN_LINES)[:HEADER_WITHIN_LINES]
    for row, line in enumerate(lines, 1):
        line = line[:100_000].removeprefix("\ufeff")
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if (known := sum(is_known(plain(cell)) for cell in cells)) > most:
                padded = 0 < line.count(separator) == line.count(separator + " ")
                names = [cell.strip(" '") for cell in cells]
                best, most = Header(names, row, separator, encoding, line.startswith('"'), padded), known
    named = [plain(heading) for heading in best.names if heading] if best else []
    if repeated := {heading for heading in named if named.count(heading) > 1}:
        raise InputError(f"{name} has two columns named {min(repeated)}.")
    return best


def blocks(stream: IO[bytes], name: str, header: Header, *, quoting: bool = True) -> Iterator[Block]:
    """The rows below the header that are not blank, in the columns that have a heading."""
    ragged: list[arrow_csv.InvalidRow] = []
    next_row = header.row + 1
    for batch in _batches(stream, name, header, quoting, ragged):
        _refuse_ragged(ragged, name, header)
        rows = np.arange(next_row, next_row + len(batch) + len(ragged))
        rows = rows[~np.isin(rows, [row.number for row in ragged])][: len(batch)] if ragged else rows
        next_row = rows[-1] + 1 if len(rows) else next_row
        _refuse_open_quote(batch, rows, name, header)
        columns = [pc.utf8_ltrim(column, " ") if header.padded else column for column in batch.columns]
        named = {heading: column for heading, column in zip(header.names, columns, strict=True) if heading}
        cells = pa.record_batch(named)
        blank = _blank_rows(cells)
        yield Block(cells.filter(~blank), rows[~blank]) if blank.any() else Block(cells, rows)
    _refuse_ragged(ragged, name, header)


def _batches(
    stream: IO[bytes], name: str, header: Header, quoting: bool, ragged: list[arrow_csv.InvalidRow]
) -> Iterator[pa.RecordBatch]:
    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    positions = [str(position) for position in range(len(header.names))]
    try:
        yield from arrow_csv.open_csv(
            io.BufferedReader(_EndingInNewline(stream, header.encoding), BLOCK_BYTES),
            arrow_csv.ReadOptions(
                column_names=positions,
                skip_rows=header.row,
                encoding=header.encoding,
                block_size=BLOCK_BYTES,
                use_threads=False,
            ),
            arrow_csv.ParseOptions(
                delimiter=header.separator,
                quote_char=quoting and '"',
                newlines_in_values=quoting,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string())),
        )
    except (pa.ArrowInvalid, UnicodeDecodeError) as error:
        if isinstance(error, UnicodeDecodeError) or "UTF8" in str(error):
            raise InputError(f"{name} is not {header.encoding} throughout. Save it as UTF-8.") from None
        raise InputError(f"{name} has a row longer than {BLOCK_BYTES >> 20} MB, or a quote that never ends.") from None


class _EndingInNewline(io.RawIOBase):
    """Arrow refuses a file that ends with its header, so a blank line is added to every file."""

    def __init__(self, stream: IO[bytes], encoding: str) -> None:
        self._stream = stream
        self._tail = io.BytesIO("\n\n".encode(encoding)[-4:])

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._stream.read(len(buffer)) or self._tail.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _blank_rows(cells: pa.RecordBatch) -> np.ndarray:
    blank = np.ones(len(cells), bool)
    for column in cells.columns:
        blank &= pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy(zero_copy_only=False)
        if not blank.any():
            break
    return blank


def _refuse_ragged(ragged: list[arrow_csv.InvalidRow], name: str, header: Header) -> None:
    for row in ragged:
        if row.text.strip(' \t`"' + header.separator):
            raise InputError(
                f"{name}, row {row.number}: it has {row.actual_columns} fields but the header has "
                f"{row.expected_columns}. Look for a stray quote, or a {header.separator!r} outside quotes."
            )


def _refuse_open_quote(batch: pa.RecordBatch, rows: np.ndarray, name: str, header: Header) -> None:
    """A stray quote swallows rows up to the next one in its column, and still leaves the right number of fields."""
    separator, last = re.escape(header.separator), min(batch.num_columns - 1, 999)
    field = rf"[^{separator}\n]*"
    for before, column in enumerate(batch.columns[: last + 1]):
        if b"\n" not in (column.buffers()[2] or pa.py_buffer(b"")).to_pybytes():
            continue
        rest_of_row = (
            rf"^{field}({separator}{field}){{{last - before}}}\n(.*\n)*({field}{separator}){{{before}}}{field}$"
        )
        shape = rf"\n({field}{separator}){{{max(last, 1)}}}" if before == last else rest_of_row
        if (swallowed := pc.index(pc.match_substring_regex(column, shape), True).as_py()) >= 0:
            raise InputError(f"{name}, row {rows[swallowed]}: a quote is opened and takes in the rows below it.")
