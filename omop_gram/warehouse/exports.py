"""Finds the tables in exported folders, zips and files, and reads them in their declared types."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import IO
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from omop_gram.errors import InputError
from omop_gram.files.delimited import Block, Header, blocks, find_header, plain
from omop_gram.files.reading import readable, unpacked
from omop_gram.files.values import NO_VALUE, Spelling
from omop_gram.warehouse import tables

LARGEST_ZIP_RATIO = 500  # Exports pack about 10 to 1.
_ENDING = re.compile(r"(\.(csv|tsv|txt|dat)(\.gz)?|(\.(snappy|zstd|gz))?\.parquet)$", re.IGNORECASE)
_PART_NUMBER = re.compile(r"(^|[-_. (]+)(part|chunk|data)?[-_ ]?[\da-z]?\d[-\w.]*\)?$|[-_. ]+(part[-_ ]?)?[a-z]$")
# R writes NA for null. Only in these one-letter columns can that not be real text.
_FLAGS = ("invalid_reason", "standard_concept")


@dataclass(frozen=True)
class ExportFile:
    path: Path
    member: str | None = None  # Its name inside a zip.
    day_first: bool | None = None

    @property
    def name(self) -> str:
        return str(self.path / self.member) if self.member else str(self.path)

    @property
    def is_data(self) -> bool:
        return bool(_ENDING.search(self.name))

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
        headings = self._headings(self.table)
        declared = tables.columns(self.table)
        if not set(headings) & set(declared):
            raise InputError(f"{self.name} has no header with the columns of {self.table}, such as {declared[0]}.")
        return [*headings, *self._partitions]

    @cached_property
    def _partitions(self) -> dict[str, str]:
        """Spark and Hive take a column out of the files and into folders' names, as `unit_source_value=mg%2FdL`."""
        assert self.table is not None
        absent = set(tables.columns(self.table)) - set(self._headings(self.table))
        pairs = (folder.split("=", 1) for folder in PurePath(self.name).parent.parts if "=" in folder)
        return {
            plain(column): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")
            for column, value in pairs
            if plain(column) in absent
        }

    def batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """The rows in the columns of `schema`: null in those that this file lacks."""
        assert self.table is not None
        header = None if self._is_parquet else self._header(self.table)
        spelling = Spelling(self.name, header.separator if header else ",", self.day_first, private=True)
        with self._opened() as stream:
            if header:
                # Athena's files are tab-separated and never quoted: a quote in a concept's name is just a character.
                athena = header.separator == "\t" and self.table in tables.VOCABULARY and not header.quoted
                found = blocks(stream, self.name, header, quoting=not athena)
                found = map(_unquoted, found) if athena and header.encoding != "utf_8" else found
            else:
                found = _parquet_blocks(stream)
            for block in found:
                constants = [pa.repeat(value, len(block.rows)) for value in self._partitions.values()]
                cells = pa.record_batch([*block.cells.columns, *constants], self.columns)
                yield _typed(Block(cells, block.rows), schema, spelling)

    @property
    def _is_parquet(self) -> bool:
        return self.name.lower().endswith(".parquet")

    def _headings(self, table: str) -> list[str]:
        if self._is_parquet:
            with self._opened() as stream:
                try:
                    return [plain(name) for name in pq.read_schema(stream).names]
                except pa.ArrowInvalid:
                    raise InputError(f"Cannot read {self.name}: it is cut short, or is no Parquet file.") from None
        header = self._header(table)
        return [plain(name) for name in header.names if name] if header else []

    def _header(self, table: str) -> Header | None:
        with self._opened() as stream:
            return find_header(stream, self.name, set(tables.columns(table)).__contains__)

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        with readable(self.name):
            place = zipfile.Path(self.path, self.member) if self.member else self.path
            with place.open("rb") as stream:
                yield unpacked(stream, self.name)


def find_exports(path: Path, day_first: bool | None) -> Iterator[ExportFile]:
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    inside = sorted(path.rglob("*")) if path.is_dir() else []
    for file in [found for found in inside if found.is_file() and _visible(found.relative_to(path))] or [path]:
        if file.suffix.lower() == ".zip":
            yield from (ExportFile(file, member, day_first) for member in _members(file))
        elif file.is_file():
            yield ExportFile(file, None, day_first)


def _members(path: Path) -> list[str]:
    with readable(str(path)), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
    if any(member.flag_bits & 1 for member in members):
        raise InputError(f"{path} is encrypted. Unpack it first.")
    if sum(member.file_size for member in members) > LARGEST_ZIP_RATIO * path.stat().st_size + (1 << 27):
        raise InputError(f"{path} unpacks to more than {LARGEST_ZIP_RATIO} times its size, which no export does.")
    return sorted(member.filename for member in members if _visible(PurePath(member.filename)))


def _visible(path: PurePath) -> bool:
    return not any(part.startswith((".", "_")) for part in path.parts)


def _unquoted(block: Block) -> Block:
    """Excel, saving Athena's file as text, quotes each cell that holds a comma or a quote."""
    columns = [
        pc.if_else(
            pc.match_substring_regex(cells, r'^"[^"]*(,|"")([^"]|"")*"$'),
            pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"'),
            cells,
        )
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
    cells = {column.name: _natively_typed(block.cells[column.name], column.type) for column in present}
    texts = [column for column in present if cells[column.name].type == pa.string()]
    spelling.learn(
        numbers=(cells[column.name] for column in texts if pa.types.is_floating(column.type)),
        dates=(cells[column.name] for column in texts if pa.types.is_temporal(column.type)),
    )
    for column in texts:
        text = cells[column.name]
        if column.name in _FLAGS:
            text = pc.if_else(pc.is_in(pc.utf8_lower(text), NO_VALUE), None, text)
        cells[column.name] = spelling.typed(text, column.type, column.name, block.rows)
    absent = {column.name: pa.nulls(len(block.rows), column.type) for column in schema if column.name not in cells}
    return pa.record_batch(cells | absent).select(schema.names)


def _natively_typed(values: pa.Array, declared: pa.DataType) -> pa.Array:
    """A Parquet column in its declared type where that loses nothing; else as text, to be read like any other."""
    if pa.types.is_timestamp(values.type) and pa.types.is_temporal(declared):
        return pc.local_timestamp(values).cast(declared, safe=False)
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    both_integers = pa.types.is_signed_integer(values.type) and pa.types.is_integer(declared)
    return values.cast(declared if both_integers or values.type == declared else pa.string())
