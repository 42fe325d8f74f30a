"""Bytes to text: Unicode as editors and spreadsheets save it, and otherwise one code page."""

import codecs

from charset_normalizer import from_bytes

from omop_gram.errors import InputError

DEFAULT_CODE_PAGE = "Windows-1252"
_ASCII_PROBE = b"a+b-\x1b(B"  # Reads otherwise in UTF-16, EBCDIC and the encodings that switch by escapes.


def code_page(encoding: str | None) -> str:
    """The encoding of files that are not Unicode."""
    try:
        _ASCII_PROBE.decode(encoding or DEFAULT_CODE_PAGE, "ignore")
    except LookupError, UnicodeError:
        raise InputError(f"There is no encoding {encoding!r}. Name one such as cp1251, latin2 or shift_jis.") from None
    return encoding or DEFAULT_CODE_PAGE


class Recoder:
    """Turns a file into UTF-8 piece by piece. The first piece that is not ASCII settles its encoding."""

    def __init__(self, name: str, encoding: str | None = None) -> None:
        self._name, self._code_page = name, code_page(encoding)
        self._decoder: codecs.IncrementalDecoder | None = None
        self.encoding: str | None = None
        if _ASCII_PROBE.decode(self._code_page, "ignore") != _ASCII_PROBE.decode():
            self._settle(self._code_page)

    def recoded(self, piece: bytes, *, final: bool = False) -> bytes:
        if self.encoding is None and not piece.isascii():
            self._settle(_unicode_form(piece) or self._code_page)
        if self._decoder is None:
            return piece
        try:
            text = self._decoder.decode(piece, final)
        except UnicodeError as error:
            if "end of data" in str(error) or "truncated" in str(error) or "incomplete" in str(error):
                raise InputError(f"{self._name} is cut short: it ends inside a character.") from None
            raise InputError(
                f"{self._name} is not {self.encoding} throughout. "
                "Save it as UTF-8, or name its code page with --encoding."
            ) from None
        return piece if self.encoding == "utf_8" else text.encode()

    def _settle(self, encoding: str) -> None:
        self.encoding, self._decoder = encoding, codecs.getincrementaldecoder(encoding)()


def decode(content: bytes, name: str, encoding: str | None = None) -> str:
    return Recoder(name, encoding).recoded(content, final=True).decode().removeprefix("\ufeff")


def _unicode_form(piece: bytes) -> str | None:
    if piece.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf_16"
    lines = piece[: max(piece.rfind(b"\n"), piece.rfind(b"\r")) + 1]  # The piece may end inside a character.
    sample = piece if lines.isascii() else lines
    return "utf_8" if from_bytes(sample, cp_isolation=["utf_8"], threshold=float("inf")) else None
