"""A file's lines on their way to the parser: in UTF-8, without the footer that a database's client puts below them."""

import io
import re
from collections.abc import Callable, Iterator
from typing import IO

from omop_gram.encoding import Recoder
from omop_gram.errors import InputError

PIECE_BYTES = 1 << 20
_FOOTER_WITHIN_BYTES = 2000
_ROWS = "row|record|zeile|ligne|fila|rig[ah]|linha|rij|rad|wiersz|строк|行"
_NUMBER = r"(\d+|\d{1,3}(?:[,.]\d{3})+)"  # SQL Developer marks thousands.
# SQL Server's and psql's `(2 rows affected)` and `(2 rows)`, SQL*Plus's `2 rows selected.`, and psql's `COPY 2`.
_COUNT = rf"\({_NUMBER} ?(?:{_ROWS})[^\d\n]*\)|{_NUMBER} (?:{_ROWS})[^\d\n,;|\t]* \w+\.|COPY (\d+)|no rows selected"
_CHATTER = r"(?:Completion time|Elapsed|Time): \d[-+\d:.T]*(?: ms.*)?|SQL>.*|\\\.|\x1a"
_FOOTER_LINE = re.compile(rf"\s*(?:{_COUNT}|{_CHATTER})[\s,;|]*", re.IGNORECASE)


def read_piece(stream: IO[bytes]) -> bytes:
    return stream.read(PIECE_BYTES) + stream.readline(PIECE_BYTES)


class Lines(io.RawIOBase):
    """Ends in a blank line, which is a row of its own unless the file was cut inside quotes."""

    def __init__(self, stream: IO[bytes], recoder: Recoder, rewrite: Callable[[bytes], bytes]) -> None:
        self.stated_rows: int | None = None  # By the footer, once all has been read.
        # SQL Server's bcp writes empty text as a zero byte.
        self._pieces = (rewrite(piece.replace(b"\0", b"")) for piece in self._without_footer(stream, recoder))
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        self._unread = self._unread or memoryview(next(filter(None, self._pieces), b""))
        size = min(len(buffer), len(self._unread))
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        return size

    def _without_footer(self, stream: IO[bytes], recoder: Recoder) -> Iterator[bytes]:
        held = b""
        while piece := read_piece(stream):
            if len(piece) >= PIECE_BYTES:
                yield held
                held = b""
            held += recoder.recoded(piece)
        recoder.finish()
        if held.endswith(b"\0\0"):
            raise InputError(f"{recoder.name} is cut short: it ends in zero bytes, as an unfinished copy does.")
        end = position = len(held)
        for line in reversed(held[-_FOOTER_WITHIN_BYTES:].splitlines(keepends=True)[1:]):
            position -= len(line)
            if footer := _FOOTER_LINE.fullmatch(line.decode()):
                end = position
                if count := next(filter(None, footer.groups()), None):
                    self.stated_rows = int(re.sub(r"\D", "", count))
                    break
            elif line.strip():
                break
        yield held[:end] + b"\n\n"
