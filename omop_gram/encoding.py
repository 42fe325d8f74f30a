"""Bytes to text: Unicode as editors and spreadsheets save it, and otherwise one code page."""

import codecs

from charset_normalizer import from_bytes

from omop_gram.errors import InputError

DEFAULT_CODE_PAGE = "Windows-1252"


def code_page(encoding: str | None) -> str:
    """The encoding of files that are not Unicode."""
    try:
        b"a".decode(encoding or DEFAULT_CODE_PAGE, "ignore")
    except LookupError, UnicodeError:
        raise InputError(f"There is no encoding {encoding!r}. Name one such as cp1251, latin2 or shift_jis.") from None
    return encoding or DEFAULT_CODE_PAGE


class Recoder:
    """Turns a file into UTF-8 piece by piece. The first piece that is not ASCII settles its encoding."""

    def __init__(self, name: str, encoding: str | None = None) -> None:
        self.name, self._code_page = name, code_page(encoding)
        self._decoder = codecs.getincrementaldecoder(self._code_page)()
        self.encoding: str | None = None

    def recoded(self, piece: bytes) -> bytes:
        if self.encoding is None and not piece.isascii():
            self.encoding = _unicode_form(piece) or self._code_page
            if self.encoding != self._code_page:
                self._decoder = codecs.getincrementaldecoder(self.encoding)()
        if self.encoding is None and self._code_page == DEFAULT_CODE_PAGE:
            return piece  # Most exports are all ASCII, and need no work.
        try:
            text = self._decoder.decode(piece)
        except UnicodeError:
            raise InputError(
                f"{self.name} is not {self.encoding or self._code_page} throughout. "
                "Save it as UTF-8, or name its code page with --encoding."
            ) from None
        return piece if self.encoding == "utf_8" else text.encode()

    def finish(self) -> None:
        try:
            self._decoder.decode(b"", final=True)
        except UnicodeError:
            raise InputError(f"{self.name} is cut short: it ends inside a character.") from None


def decode(content: bytes, name: str, encoding: str | None = None) -> str:
    recoder = Recoder(name, encoding)
    text = recoder.recoded(content).decode().removeprefix("\ufeff")
    recoder.finish()
    return text


def _unicode_form(piece: bytes) -> str | None:
    if piece.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf_16"
    lines = piece[: max(piece.rfind(b"\n"), piece.rfind(b"\r")) + 1]  # The piece may end inside a character.
    sample = piece if lines.isascii() else lines
    return "utf_8" if from_bytes(sample, cp_isolation=["utf_8"], threshold=float("inf")) else None
