"""Reads the tables that people edit: codes, dictionaries, Usagi files and the like."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from omop_gram.encoding import decode
from omop_gram.errors import InputError
from omop_gram.files.delimited import blocks, find_header, plain
from omop_gram.files.values import Spelling
from omop_gram.files.writing import unescaped

LIMIT_BYTES = 512 << 20  # Unpacked. LOINC's whole table is 80 MB.
_NAMING = re.compile("code|name|unit|ucum|specimen", re.IGNORECASE)  # A code such as `1,25` says nothing of decimals.


@contextmanager
def readable(name: str) -> Iterator[None]:
    """Names the file when it is missing, cut short or not what its ending says."""
    try:
        yield
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError, CalamineError) as error:
        raise InputError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from None


def unpacked(stream: IO[bytes], name: str) -> IO[bytes]:
    return gzip.GzipFile(fileobj=stream) if name.lower().endswith(".gz") else stream  # type: ignore[return-value]


def read_table(
    path: str | Path,
    required: Sequence[str] = (),
    optional: Sequence[str] = (),
    *,
    unescape: bool = False,
    prepare: Callable[[str], str] | None = None,
) -> pd.DataFrame:
    """Every cell as text, indexed by row number. Headings that were asked for are spelled as asked.

    An optional column that the file lacks is absent from the frame too. `prepare` rewrites the text before parsing.
    """
    name, content = str(path), _content(Path(path))
    if prepare:
        content = prepare(decode(content, name)).encode()
    asked = {plain(heading): heading for heading in (*required, *optional)}
    header = find_header(io.BytesIO(content), name, asked.__contains__)
    if header is None:
        expected = f"has no header with the columns {', '.join(required or optional)}"
        raise InputError(f"{name} {expected if content.strip() else 'is empty'}.")
    found = [asked.get(plain(heading), heading) for heading in header.names if heading]
    if missing := [heading for heading in required if heading not in found]:
        raise InputError(f"{name} has no column {', '.join(missing)}.")
    parts = [
        block.cells.rename_columns(found).to_pandas().set_axis(block.rows)
        for block in blocks(io.BytesIO(content), name, header)
    ]
    frame = pd.concat(parts) if parts else pd.DataFrame(columns=found, dtype=str)
    if len(frame) and re.fullmatch(r"(grand )?totals?:?", frame.iloc[-1, 0].strip(), re.IGNORECASE):
        raise InputError(f"{name}, row {frame.index[-1]}: this looks like a row of totals. Remove it.")
    if unescape:
        frame = frame.apply(unescaped)
    frame.attrs["spelling"] = spelling = Spelling(name, header.separator)
    spelling.learn(_cells(frame[heading]) for heading in found if not _NAMING.search(heading))
    return frame


def numbers(frame: pd.DataFrame, column: str) -> pd.Series:
    """A column of `read_table` as floats; NaN where a cell is empty or the column is absent."""
    if column not in frame:
        return pd.Series(float("nan"), frame.index, name=column)
    values = frame.attrs["spelling"].typed(_cells(frame[column]), pa.float64(), column, frame.index.to_numpy())
    return pd.Series(values.to_numpy(zero_copy_only=False), frame.index, name=column)


def _cells(column: pd.Series) -> pa.Array:
    return pa.table({"cells": column})["cells"].cast(pa.string()).combine_chunks()


def _content(path: Path) -> bytes:
    too_large = InputError(f"{path} is larger than the limit of {LIMIT_BYTES >> 20} MB, unpacked.")
    with readable(str(path)):
        if path.suffix.lower() == ".xlsx":
            with zipfile.ZipFile(path) as workbook:
                if sum(member.file_size for member in workbook.infolist()) > LIMIT_BYTES:
                    raise too_large
            sheet = pd.read_excel(path, engine="calamine", header=None, dtype=str, keep_default_na=False)
            return sheet.to_csv(index=False, header=False).encode()
        with path.open("rb") as stream:
            content = unpacked(stream, path.name).read(LIMIT_BYTES + 1)
    if len(content) > LIMIT_BYTES:
        raise too_large
    return content
