"""What an output must never replace: an input, a database, a model, the settings, or a table of another kind."""

import codecs
import re
from collections.abc import Iterable
from pathlib import Path

from omop_gram import settings
from omop_gram.errors import InputError
from omop_gram.files.header import plain

HEAD_BYTES = 4096
_DATABASE_SUFFIXES = {".duckdb", ".ddb", ".wal"}  # Refused even while absent: DuckDB would take them for its own.
HEADER_LINES = 3  # A title may stand above the header.
_EXPORTED = (
    "person_id subject_id patient_num concept_cd c_fullname concept_class_id concept_id_1 ancestor_concept_id "
    "concept_synonym_name vocabulary_id"
)
# Headings, and what the first that fit show a file to be. Only an output of the same kind may replace it.
_KINDS = {
    "sourcecode": "a Usagi file",
    "source_code target_concept_id": "a table of mappings",
    "format_version loinc": "a reference file",
    "format_version format": "a saved model",
    "format_version": "a fitted mapping model",
    "loinc_num": "LOINC's table",
    **dict.fromkeys(["icd_9_cm_code", "icd_10_cm_code"], "a file of AHRQ's"),
    **dict.fromkeys(["code better_loinc", "code group_loinc"]),  # An audit and groups are soon made again.
    **dict.fromkeys(["code name", "code p50"], "a table of lab codes"),
    **dict.fromkeys(_EXPORTED.split(), "an export of a warehouse"),
}


def refuse_overwriting(inputs: Iterable[str | Path | None], outputs: Iterable[str | Path | None]) -> None:
    """Call it before the work begins. An input may be a folder, which stands for the files in it."""
    given = [Path(path) for path in inputs if path]
    taken = {_identity(file) for path in given for file in (path.iterdir() if path.is_dir() else [path])}
    for path in map(Path, filter(None, outputs)):
        if _identity(path) in taken:
            raise InputError(f"{path} is given twice, and would be overwritten. Choose another name for the output.")
        taken.add(_identity(path))
        if path.name == settings.FILE.name:  # The next command would take it for its settings.
            _refuse(path, "the settings file")
        _refuse_protected(path)


def refuse_other_kind(path: Path, text: str) -> None:
    """The last check, which needs the text that is to be written."""
    _refuse_protected(path)
    head = _head(path)
    kind = _kind(head.decode("utf-16" if _is_utf16(head) else "utf-8", "replace"))
    if kind and kind != _kind(text[:HEAD_BYTES]):
        _refuse(path, kind)


def _refuse_protected(path: Path) -> None:
    if path.exists() and (path.resolve().name == settings.FILE.name or _identity(path) == _identity(settings.FILE)):
        _refuse(path, "the settings file")
    if path.resolve().suffix.lower() in _DATABASE_SUFFIXES:
        _refuse(path, "a database")
    if b"\0" in (head := _head(path)) and not _is_utf16(head):
        _refuse(path, "not text: it may be a database, a model or a workbook")


def _refuse(path: Path, kind: str) -> None:
    raise InputError(f"{path} is {kind}, and would be overwritten. Choose another name for the output.")


def _identity(path: Path) -> object:
    """The same for every name and link of one file."""
    return (path.stat().st_dev, path.stat().st_ino) if path.is_file() else path.resolve()


def _head(path: Path) -> bytes:
    if not path.is_file():
        return b""
    try:
        with path.open("rb") as file:
            return file.read(HEAD_BYTES)
    except OSError as error:
        raise InputError(f"Cannot tell what {path} is, so it is not replaced: {error.strerror}.") from None


def _is_utf16(head: bytes) -> bool:
    return head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _kind(head: str) -> str | None:
    """By the headings of a table, or the keys of JSON."""
    lines = [set(map(plain, re.split(r"[,;|\t:{]", line))) for line in head.splitlines()[:HEADER_LINES]]
    return next((kind for cells in lines for names, kind in _KINDS.items() if cells >= set(names.split())), None)
