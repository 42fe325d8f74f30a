"""Reads the tables that people edit: codes, dictionaries, Usagi files and the like."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from omop_gram.encoding import decode
from omop_gram.errors import InputError
from omop_gram.files.delimited import blocks
from omop_gram.files.float_codes import is_code, restored_codes
from omop_gram.files.header import find_header, plain
from omop_gram.files.values import Spelling
from omop_gram.files.writing import unescaped

LIMIT_BYTES = 512 << 20  # Unpacked. LOINC's whole table is 80 MB.
_NAMING = re.compile("code|name|unit|ucum|specimen", re.IGNORECASE)  # A code such as `1,25` says nothing of decimals.
_PACKINGS = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma, b"\x28\xb5\x2f\xfd": zstd}  # By their first bytes.
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstd.ZstdError, CalamineError)


@contextmanager
def readable(name: str) -> Iterator[None]:
    """Names the file when it is missing, cut short or not what its ending says."""
    try:
        yield
    except (EOFError, *_DAMAGE) as error:
        raise InputError(f"Cannot read {name}, which may be cut short: {error}.") from None
    except (OSError, NotImplementedError) as error:
        raise InputError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from None


def unpacked(stream: io.BufferedReader) -> IO[bytes]:
    start = stream.peek(8)
    return next((packing.open(stream) for mark, packing in _PACKINGS.items() if start.startswith(mark)), stream)


def read_table(
    path: str | Path,
    required: Sequence[str] = (),
    optional: Sequence[str] = (),
    *,
    unescape: bool = False,
    prepare: Callable[[str], str] | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Every cell as text, indexed by row number. Headings that were asked for are spelled as asked.

    An optional column that the file lacks is absent from the frame too. `prepare` rewrites the text before parsing,
    and then answers for its backslashes. `encoding` is the code page of a file that is not Unicode.
    """
    name, content = str(path), _content(Path(path))
    if prepare:
        content = prepare(decode(content, name, encoding)).encode()
    if prepare or _is_workbook(Path(path)):
        encoding = "utf-8"
    asked = {plain(heading): heading for heading in (*required, *optional)}
    header = find_header(io.BytesIO(content), name, asked.__contains__, encoding)
    if header is None:
        expected = f"has no header with the columns {', '.join(required or optional)}"
        raise InputError(f"{name} {expected if content.strip() else 'is empty'}.")
    found = [asked.get(plain(heading), heading) for heading in header.names if heading]
    if missing := [heading for heading in required if heading not in found]:
        raise InputError(f"{name} has no column {', '.join(missing)}.")
    read = blocks(io.BytesIO(content), name, header, _is_naming, encoding=encoding, escapes=not prepare)
    parts = [block.cells.rename_columns(found).to_pandas().set_axis(block.rows) for block in read]
    frame = pd.concat(parts) if parts else pd.DataFrame(columns=found, dtype=str)
    if len(frame) and re.fullmatch(r"(grand )?totals?:?", frame.iloc[-1, 0].strip(), re.IGNORECASE):
        raise InputError(f"{name}, row {frame.index[-1]}: this looks like a row of totals. Remove it.")
    for heading in filter(lambda heading: is_code(plain(heading)), found):
        frame[heading] = restored_codes(_cells(frame[heading]), plain(heading)).to_pandas().set_axis(frame.index)
    if unescape:
        frame = frame.apply(unescaped)
    frame.attrs["spelling"] = spelling = Spelling(name, header.separator)
    spelling.learn(_cells(frame[heading]) for heading in found if not _is_naming(heading))
    return frame


def numbers(frame: pd.DataFrame, column: str) -> pd.Series:
    """A column of `read_table` as floats; NaN where a cell is empty or the column is absent."""
    if column not in frame:
        return pd.Series(float("nan"), frame.index, name=column)
    return pd.Series(typed(frame, column, pa.float64()).to_numpy(zero_copy_only=False), frame.index, name=column)


def typed(frame: pd.DataFrame, column: str, declared: pa.DataType) -> pa.Array:
    """A column of `read_table` as numbers or dates."""
    return frame.attrs["spelling"].typed(_cells(frame[column]), declared, column, frame.index.to_numpy())


def _is_naming(heading: str) -> bool:
    return bool(_NAMING.search(heading)) or is_code(plain(heading))


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def _cells(column: pd.Series) -> pa.Array:
    return pa.table({"cells": column})["cells"].cast(pa.string()).combine_chunks()


def _first_sheet(path: Path) -> bytes:
    with CalamineWorkbook.from_path(path) as workbook:
        rows = workbook.get_sheet_by_index(0, load_merged_cells=False).to_python(skip_empty_area=False)
    text = io.StringIO()
    csv.writer(text).writerows(
        [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row] for row in rows
    )
    return text.getvalue().encode()


def _content(path: Path) -> bytes:
    too_large = InputError(f"{path} is larger than the limit of {LIMIT_BYTES >> 20} MB, unpacked.")
    with readable(str(path)):
        if _is_workbook(path):
            with zipfile.ZipFile(path) as workbook:
                if sum(member.file_size for member in workbook.infolist()) > LIMIT_BYTES:
                    raise too_large
            return _first_sheet(path)
        with path.open("rb") as stream:
            content = unpacked(stream).read(LIMIT_BYTES + 1)
    if len(content) > LIMIT_BYTES:
        raise too_large
    return content
