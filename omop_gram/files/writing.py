"""Writes files whole or not at all, with cells that a spreadsheet will not run."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import pandas as pd

from omop_gram.errors import InputError
from omop_gram.files.protection import refuse_other_kind

# Apostrophes before a formula are part of the pattern, so that escaping can always be undone.
_FORMULA = r"'*[=+\-@\t\r]"


def escaped(cells: pd.Series) -> pd.Series:
    return cells.mask(cells.str.match(_FORMULA, na=False), "'" + cells)


def unescaped(cells: pd.Series) -> pd.Series:
    return cells.mask(cells.str.match("'" + _FORMULA, na=False), cells.str[1:])


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    texts = [name for name, column in frame.items() if pd.api.types.infer_dtype(column) == "string"]
    safe = frame.assign(**{name: escaped(frame[name]) for name in texts})
    write_text(path, safe.to_csv(index=False, lineterminator="\r\n"))


def write_text(path: str | Path, text: str) -> None:
    """A file that is there keeps its mode and group, and a link keeps pointing to it."""
    path = Path(path)
    refuse_other_kind(path, text)
    try:
        if path.exists() and not path.is_file():  # A pipe or a device, such as /dev/stdout.
            path.write_text(text, encoding="utf-8", newline="")
        else:
            _replace(path.resolve(), text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _replace(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{file.name}.{os.getpid()}.partial")
    try:
        with partial.open("w", encoding="utf-8", newline="") as writer:
            if file.exists():
                file.open("a").close()  # Renaming would replace even a file that may not be written.
                shutil.copymode(file, partial)
                with suppress(PermissionError, AttributeError):  # Not one of our groups, or Windows.
                    os.chown(partial, -1, file.stat().st_gid)
            writer.write(text)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
