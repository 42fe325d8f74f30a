"""Finds the tables in exported folders, zips and files, and reads them in their declared types."""

import io
import logging
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import IO, cast
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from omop_gram.errors import InputError
from omop_gram.files.delimited import Block, blocks
from omop_gram.files.float_codes import is_code, restored_codes, spelled
from omop_gram.files.header import Header, find_header, plain, refuse_too_wide
from omop_gram.files.reading import readable, unpacked
from omop_gram.files.values import NO_VALUE, Spelling
from omop_gram.warehouse import tables
from omop_gram.warehouse.load.centuries import with_century

log = logging.getLogger(__name__)

LARGEST_ZIP_RATIO = 500  # Exports pack about 10 to 1.
_PACKED = r"(\.(gz|gzip|bz2|xz|zst))?"
# What BigQuery, Beam, Spark and Hive call a table's parts, which need no ending.
_SHARD = r"0{4}\d{8}|-\d{5}-of-\d{5}|(^|(?<=[/\\]))(part-(r-)?\d{5}[-\w]*|\d{6}_\d+)"
_ENDING = re.compile(rf"(\.(csv|tsv|txt|dat){_PACKED}|(\.(snappy|zstd|gz))?\.parquet|{_PACKED})$", re.IGNORECASE)
_DATA = re.compile(rf"((\.(csv|tsv|txt|dat)|{_SHARD}){_PACKED}|\.parquet)$", re.IGNORECASE)
_PART_NUMBER = re.compile(
    r"(\.csv|\.parquet)?(\d{12}$|(^|[-_. (]+)(part|chunk|data)?[-_ ]?[\da-z]?\d[-\w.]*\)?$)|[-_. ]+(part[-_ ]?)?[a-z]$"
)
_PARQUET_MARK = b"PAR1"
# In these one-letter columns, no word for null can be real text.
_FLAGS = ("invalid_reason", "standard_concept")


@dataclass(frozen=True)
class ExportFile:
    path: Path
    member: str | None = None  # Its name inside a zip.
    day_first: bool | None = None
    encoding: str | None = None

    @property
    def name(self) -> str:
        return str(self.path / self.member) if self.member else str(self.path)

    @property
    def is_data(self) -> bool:
        return bool(_DATA.search(self.name))

    @cached_property
    def table(self) -> str | None:
        """Named by the file (`MEASUREMENT_2.csv`) or its folder (`measurement/part-0.parquet`)."""
        place = PurePath(self.name)
        if not self.is_data:
            return None
        stem = _ENDING.sub("", place.name).lower()
        unnumbered = _PART_NUMBER.sub("", stem)
        folders = [_ENDING.sub("", part).lower() for part in place.parts[:-1] if "=" not in part]
        for name in (stem, unnumbered, unnumbered.rpartition(".")[2], *(folders[-1:] if not unnumbered else ())):
            if name in tables.KNOWN:
                return name
        with suppress(InputError):
            if {"c_fullname", "c_hlevel"} <= set(self._headings(stem)):
                return stem
            for folder in tables.KNOWN.keys() & folders[-1:]:
                headings = self._headings(folder)
                if 2 * len(set(headings) & set(tables.columns(folder))) > len(headings):
                    return folder
        return None

    @cached_property
    def columns(self) -> list[str]:
        assert self.table is not None
        if self._is_empty_part:
            return []
        headings = self._headings(self.table)
        declared = tables.columns(self.table)
        if not set(headings) & set(declared):
            raise InputError(f"{self.name} has no header with the columns of {self.table}, such as {declared[0]}.")
        return [*headings, *self._partitions(headings)]

    def _partitions(self, headings: list[str]) -> dict[str, str]:
        """Spark and Hive take a column out of the files and into folders' names, as `unit_source_value=mg%2FdL`."""
        assert self.table is not None
        absent = set(tables.columns(self.table)) - set(headings)
        pairs = (folder.split("=", 1) for folder in PurePath(self.name).parent.parts if "=" in folder)
        return {
            plain(column): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")
            for column, value in pairs
            if plain(column) in absent
        }

    def batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """The rows in the columns of `schema`: null in those that this file lacks."""
        assert self.table is not None
        if self._is_empty_part:
            return
        header = None if self._is_parquet else self._header(self.table)
        spelling = Spelling(self.name, header.separator if header else ",", self.day_first, private=True)
        with self._opened() as stream:
            found = self._text_blocks(stream, header, self.table) if header else _parquet_blocks(stream)
            for block in found:
                partitions = self._partitions([plain(name) for name in block.cells.schema.names])
                constants = [pa.repeat(value, len(block.rows)) for value in partitions.values()]
                cells = pa.record_batch([*block.cells.columns, *constants], self.columns)
                yield _typed(Block(cells, block.rows), schema, spelling)

    def _text_blocks(self, stream: IO[bytes], header: Header, table: str) -> Iterator[Block]:
        def is_text(column: str) -> bool:
            return tables.column_type(table, column) == pa.string() and column not in _FLAGS

        # Athena's files are tab-separated and never quoted: a quote in a concept's name is just a character.
        athena = header.separator == "\t" and table in tables.VOCABULARY and not header.quoted
        found = blocks(stream, self.name, header, is_text, encoding=self.encoding, quoting=not athena)
        return (_unquoted(block, header.from_windows) for block in found) if athena else found

    @cached_property
    def _start(self) -> bytes:
        with self._opened() as stream:
            return stream.read(len(_PARQUET_MARK))

    @property
    def _is_parquet(self) -> bool:
        return self.name.lower().endswith(".parquet") or self._start == _PARQUET_MARK

    @property
    def _is_empty_part(self) -> bool:
        """A worker that had no rows writes no header either. Any other empty file is a failed copy."""
        is_part = bool(re.search(_SHARD, PurePath(self.name).name))
        return is_part and not self._is_parquet and not self._start.strip()

    def _headings(self, table: str) -> list[str]:
        if self._is_parquet:
            with self._opened() as stream:
                names = pq.read_schema(stream).names
            refuse_too_wide(len(names), self.name)
            return [plain(name) for name in names]
        header = self._header(table)
        return [plain(name) for name in header.names if name] if header else []

    def _header(self, table: str) -> Header | None:
        with self._opened() as stream:
            return find_header(stream, self.name, set(tables.columns(table)).__contains__, self.encoding)

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        with readable(self.name):
            place = zipfile.Path(self.path, self.member) if self.member else self.path
            with place.open("rb") as stream:
                try:
                    yield unpacked(cast(io.BufferedReader, stream))
                except pa.ArrowInvalid:
                    if not self._is_parquet:
                        raise
                    raise InputError(f"Cannot read {self.name}: it is cut short, or is no Parquet file.") from None


def find_tables(
    paths: Iterable[Path], day_first: bool | None, encoding: str | None
) -> tuple[dict[str, list[ExportFile]], list[str]]:
    """Each table's files, and the names of the files that are no table's."""
    by_table: dict[str, list[ExportFile]] = {}
    skipped = []
    given = list(dict.fromkeys(paths))
    for path in [path for path in given if not _is_marker(path)] or given:
        files = list(_exports(path, day_first, encoding))
        if not any(file.table for file in files):
            raise InputError(
                f"{path} holds no OMOP, Athena or i2b2 table. Files are named for their table, such as person.csv, "
                "CONCEPT.csv.gz, measurement_2.csv or observation_fact/part-0.parquet."
            )
        for file in files:
            if file.table:
                by_table.setdefault(file.table, []).append(file)
            else:
                skipped.append(file.name)
                if file.is_data and not file.name.lower().endswith(".txt"):
                    log.warning("%s is skipped: it is named for no table.", file.name)
    return by_table, skipped


def _exports(path: Path, day_first: bool | None, encoding: str | None) -> Iterator[ExportFile]:
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    inside = sorted(path.rglob("*")) if path.is_dir() else []
    for file in [found for found in inside if found.is_file() and _visible(found.relative_to(path))] or [path]:
        if file.suffix.lower() == ".zip":
            yield from (ExportFile(file, member, day_first, encoding) for member in _members(file))
        elif file.is_file():
            yield ExportFile(file, None, day_first, encoding)


def _members(path: Path) -> list[str]:
    with readable(str(path)), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
    if any(member.flag_bits & 1 for member in members):
        raise InputError(f"{path} is encrypted. Unpack it first.")
    if sum(member.file_size for member in members) > LARGEST_ZIP_RATIO * path.stat().st_size + (1 << 27):
        raise InputError(f"{path} unpacks to more than {LARGEST_ZIP_RATIO} times its size, which no export does.")
    return sorted(member.filename for member in members if _visible(PurePath(member.filename)))


def _is_marker(path: Path) -> bool:
    """Whether this is a file that Spark leaves beside its parts, as a shell's `*` names it too."""
    return path.is_file() and (path.suffix == ".crc" or bool(re.match("_(SUCCESS|started_|committed_)", path.name)))


def _visible(path: PurePath) -> bool:
    return not any(part.startswith((".", "_")) for part in path.parts)


def _unquoted(block: Block, from_windows: bool) -> Block:
    """Saving Athena's file again, any program quotes a cell that holds a quote, and Excel also one with a comma."""
    reason = '(,|"")' if from_windows else '""'
    columns = [
        pc.if_else(
            pc.match_substring_regex(cells, rf'^"[^"]*{reason}([^"]|"")*"$'),
            pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"'),
            cells,
        )
        if pc.starts_with(cells, '"').true_count
        else cells
        for cells in block.cells.columns
    ]
    return Block(pa.record_batch(columns, block.cells.schema.names), block.rows)


def _parquet_blocks(stream: IO[bytes]) -> Iterator[Block]:
    first = 1
    for batch in pq.ParquetFile(stream).iter_batches(500_000):
        yield Block(batch, np.arange(first, first + len(batch)))
        first += len(batch)


def _typed(block: Block, schema: pa.Schema, spelling: Spelling) -> pa.RecordBatch:
    present = [column for column in schema if column.name in block.cells.schema.names]
    cells = {column.name: _natively_typed(block.cells[column.name], column) for column in present}
    texts = [column for column in present if cells[column.name].type == pa.string()]
    spelling.learn(
        numbers=(cells[column.name] for column in texts if pa.types.is_floating(column.type)),
        dates=(cells[column.name] for column in texts if pa.types.is_temporal(column.type)),
    )
    for column in texts:
        text = cells[column.name]
        if column.name in _FLAGS:
            text = pc.if_else(pc.is_in(pc.utf8_lower(text), NO_VALUE), None, text)
        cells[column.name] = spelling.typed(restored_codes(text, column.name), column.type, column.name, block.rows)
    for name in spelling.with_short_years:
        cells[name] = with_century(name, block.cells[name].cast(pa.string()), cells, block.rows, spelling.file)
    absent = {column.name: pa.nulls(len(block.rows), column.type) for column in schema if column.name not in cells}
    return pa.record_batch(cells | absent).select(schema.names)


def _natively_typed(values: pa.Array, column: pa.Field) -> pa.Array:
    """A Parquet column in its declared type where that loses nothing; else as text, to be read like any other."""
    declared = column.type
    if pa.types.is_timestamp(values.type) and pa.types.is_temporal(declared):
        return pc.local_timestamp(values).cast(declared, safe=False)
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    if is_code(column.name) and declared == pa.string():
        return spelled(values)
    both_integers = pa.types.is_signed_integer(values.type) and pa.types.is_integer(declared)
    return values.cast(declared if both_integers or values.type == declared else pa.string())
