"""Bytes to text, in the encodings that editors and spreadsheets save."""

from charset_normalizer import from_bytes

from omop_gram.errors import InputError


def encoding_of(content: bytes, name: str) -> str:
    matches = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=float("inf"))
    # Nearly any bytes are valid Windows-1252, and the library can find it the likelier reading of odd UTF-8.
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return match.encoding


def decode(content: bytes, name: str) -> str:
    return content.decode(encoding_of(content, name)).removeprefix("\ufeff")
