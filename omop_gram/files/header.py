"""Finds a delimited file's header, and what the lines near it show of the tool that wrote them."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO

from omop_gram.encoding import Recoder
from omop_gram.errors import InputError
from omop_gram.files.lines import read_piece

SEPARATORS = ",\t;|"
HEADER_WITHIN_LINES = 50
MOST_COLUMNS = 1000  # The widest table of OMOP, i2b2 or LOINC has under 50.
RULE = r"[\s+,;|]*--[-\s+,;|]*"  # What sqlcmd, SQL*Plus and psql draw below the header.
_SAMPLE_CHARACTERS = 100_000


@dataclass(frozen=True)
class Header:
    names: list[str]
    row: int
    separator: str
    line: str
    sample: str  # The first lines below it.
    from_windows: bool  # It has Windows' line ends, or is not in UTF-8.

    @property
    def quoted(self) -> bool:
        return self.line.startswith('"')

    @property
    def padded(self) -> bool:
        """Whether a space follows each separator."""
        return 0 < self.line.count(self.separator) == self.line.count(self.separator + " ")

    @property
    def ruled(self) -> bool:
        """Whether this is a report laid out for the eye: a line of dashes, then cells padded with spaces."""
        return bool(re.fullmatch(RULE, self.sample.partition("\n")[0]))

    def cells(self, pattern: str) -> list[str]:
        """The sample's cells that match as they are written, with their quotes."""
        ends = re.escape(self.separator) + r"\n"
        return re.findall(rf"[{ends}]({pattern})(?![^{ends}])", "\n" + self.sample)


def plain(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip(" \t'\"\ufeff").lower())


def find_header(
    stream: IO[bytes], name: str, is_known: Callable[[str], bool], encoding: str | None = None
) -> Header | None:
    """The line, and the separator, that give the most known headings."""
    recoder = Recoder(name, encoding)
    head = recoder.recoded(read_piece(stream)).decode(errors="ignore").removeprefix("\ufeff")
    lines = re.split(r"\r\n|\r|\n", head, maxsplit=HEADER_WITHIN_LINES)
    best, most = None, 0
    for row, line in enumerate(lines[:HEADER_WITHIN_LINES], 1):
        for separator in [separator for separator in SEPARATORS if separator in line] or SEPARATORS[:1]:
            cells = next(csv.reader([line[:_SAMPLE_CHARACTERS]], delimiter=separator, skipinitialspace=True), [])
            if (known := sum(is_known(plain(cell)) for cell in cells)) > most:
                best, most = (row, separator, [cell.strip(" '") for cell in cells]), known
        if best:
            refuse_too_wide(len(best[2]), name)
    if best is None:
        return None
    row, separator, names = best
    counts = Counter(plain(heading) for heading in names if heading)
    if repeated := [heading for heading, count in counts.items() if count > 1]:
        raise InputError(f"{name} has two columns named {min(repeated)}.")
    sample = re.sub(r"\r\n?", "\n", "\n".join(lines[row:])[:_SAMPLE_CHARACTERS])
    sample = sample.rpartition("\n")[0] if len(head) > _SAMPLE_CHARACTERS else sample
    from_windows = recoder.encoding not in (None, "utf_8") or lines[row - 1] + "\r\n" in head[:_SAMPLE_CHARACTERS]
    return Header(names, row, separator, lines[row - 1], sample, from_windows)


def refuse_too_wide(columns: int, name: str) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"{name} has more than the limit of {MOST_COLUMNS:,} columns.")
