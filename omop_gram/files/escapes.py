"""Reads backslashes as the file's tool meant them. In most files they are text, as in i2b2's paths."""

import re
from pathlib import PurePath

import pyarrow as pa
import pyarrow.compute as pc

_SPARK_TEXT = rb'(?:[^"\\]++|\\["\\])*+'
_STANDARD_TEXT = rb'(?:[^"]++|"")*+'
_COPY_TEXT = r"^([^\\]|\\[\\tnrbfv])*$|^\\N$"
_COPY_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "b": "\b", "f": "\f", "v": "\v"}


class SparkQuotes:
    r"""Within quotes, Spark writes \" and \\ for a quote and a backslash. This rewrites them in the standard way."""

    def __init__(self, name: str, separator: str) -> None:
        self._ends = re.escape(separator).encode() + rb"\r\n"
        self._named_by_spark = PurePath(name).name.startswith("part-")
        self._in_use: bool | None = None
        self._in_quotes = False

    def rewritten(self, piece: bytes) -> bytes:
        if self._in_use is None and b"\\" in piece and b'"' in piece:
            self._in_use = self._judged(piece)
        if not self._in_use:
            return piece
        opened, self._in_quotes = self._in_quotes, False
        return re.sub(rb'"(%b)("|\Z)' % _SPARK_TEXT, self._standard, b'"' * opened + piece)[opened:]

    def _judged(self, piece: bytes) -> bool | None:
        """Whether Spark's rule accounts for more of the quotes. None where both rules give the same text."""
        if b'\\"' not in piece and b"\\\\" not in piece:
            return None
        spark, standard = (
            re.sub(rb'"(?<![^%b]")%b"(?![^%b])' % (self._ends, text, self._ends), b"", piece)
            for text in (_SPARK_TEXT, _STANDARD_TEXT)
        )
        if (spark_strays := spark.count(b'"')) != (standard_strays := standard.count(b'"')):
            return spark_strays < standard_strays
        if standard.count(b"\\") == piece.count(b"\\"):
            return None
        # Backslashes come in pairs within quotes. Spark leaves them single outside.
        return self._named_by_spark or b"\\" in standard.replace(b"\\\\", b"").replace(b"\\N", b"")

    def _standard(self, cell: re.Match[bytes]) -> bytes:
        self._in_quotes = not cell[2]
        return b'"' + b"\\".join(part.replace(b'\\"', b'""') for part in cell[1].split(b"\\\\")) + cell[2]


class CopyEscapes:
    r"""PostgreSQL's text format, between tabs, writes \\ for a backslash, and \t and \n for a tab and a line break."""

    def __init__(self, has_its_nulls: bool) -> None:
        self._has_its_nulls = has_its_nulls
        self._in_use: bool | None = None

    def undone(self, columns: list[pa.Array]) -> list[pa.Array]:
        if self._in_use is None and (self._has_its_nulls or any(map(_ends_a_path, columns))):
            escaped = [cells for cells in columns if holds(cells, b"\\")]
            if escaped:
                self._in_use = not any(pc.match_substring_regex(cells, _COPY_TEXT).false_count for cells in escaped)
        return [_unescaped(cells) if self._in_use and holds(cells, b"\\") else cells for cells in columns]


def holds(cells: pa.Array, character: bytes) -> bool:
    """A quick look at the column's bytes. It may also see cells that are null."""
    return character in (cells.buffers()[2] or pa.py_buffer(b"")).to_pybytes()


def _ends_a_path(cells: pa.Array) -> bool:
    return bool(pc.ends_with(cells, "\\\\").true_count)


def _unescaped(cells: pa.Array) -> pa.Array:
    cells = pc.replace_substring(cells, "\\\\", "\0")  # No text in PostgreSQL holds this character.
    for letter, character in _COPY_ESCAPES.items():
        cells = pc.replace_substring(cells, "\\" + letter, character)
    return pc.replace_substring(cells, "\0", "\\")
