"""Writes files whole or not at all, with cells that a spreadsheet will not run."""

import os
from pathlib import Path

import pandas as pd

from omop_gram.errors import InputError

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
    path = Path(path)
    partial = path.parent / f".{path.name}.{os.getpid()}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_text(text, encoding="utf-8", newline="")
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
