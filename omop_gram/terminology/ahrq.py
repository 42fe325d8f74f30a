"""Reads AHRQ's CCS files: single-level and multi-level for ICD-9-CM, and the one for ICD-10-CM."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from omop_gram.errors import InputError
from omop_gram.files import read_table
from omop_gram.terminology import icd

COLUMNS = ["vocabulary_id", "code", "category", "category_name", "levels", "level_names"]
SEPARATOR = "|"  # Between a code's levels.

_CODE_HEADINGS = {"ICD-9-CM CODE": icd.ICD9, "ICD-10-CM CODE": icd.ICD10}
_CATEGORY_HEADINGS = ["CCS CATEGORY", "CCS CATEGORY DESCRIPTION"]
_LEVEL_HEADINGS = [f"{start}CCS LVL {level}" for start in ("", "MULTI ") for level in range(1, 10)]
_HEADINGS = [*_CODE_HEADINGS, *_CATEGORY_HEADINGS, *_LEVEL_HEADINGS, *(f"{level} LABEL" for level in _LEVEL_HEADINGS)]


def read_ahrq(paths: Iterable[Path], encoding: str | None = None) -> pd.DataFrame:
    """One row per code, without its dot, with whatever the files say of it; null for the rest."""
    tables = [_read(file, encoding) for path in paths for file in _files(path)]
    if not tables:
        return pd.DataFrame(columns=COLUMNS)
    return pd.concat(tables).reindex(columns=COLUMNS).groupby(COLUMNS[:2], as_index=False).last()


def _files(path: Path) -> list[Path]:
    if path.suffix.lower() == ".zip":
        raise InputError(f"Unpack {path} and give the CSV file of diagnoses in it.")
    if not path.is_dir():
        return [path]
    # AHRQ's downloads also hold label lists and the CCS for procedures.
    files = [file for file in sorted(path.glob("*dx*.csv*")) if "label" not in file.name.lower()]
    if not files:
        raise InputError(f"{path} holds none of AHRQ's files, such as ccs_multi_dx_tool_2015.csv.")
    return files


def _read(path: Path, encoding: str | None) -> pd.DataFrame:
    cells = read_table(path, optional=_HEADINGS, encoding=encoding).apply(lambda column: column.str.strip("'\" "))
    heading = next((heading for heading in _CODE_HEADINGS if heading in cells), None)
    levels = [level for level in _LEVEL_HEADINGS if level in cells]
    if heading is None or not (levels or "CCS CATEGORY" in cells):
        raise InputError(f"{path} is not one of AHRQ's CCS files: it needs a column of ICD codes and one of CCS.")
    cells = cells[cells[heading] != ""]
    if cells.empty:
        raise InputError(f"{path} has no codes.")
    revision = _CODE_HEADINGS[heading]
    _refuse_damaged_codes(cells[heading], revision, path)
    table = pd.DataFrame({"vocabulary_id": revision, "code": cells[heading].str.upper().str.replace(".", "")})
    if "CCS CATEGORY" in cells:
        _refuse(~cells["CCS CATEGORY"].str.fullmatch(r"\d+"), path, "its CCS category is not a number")
        table["category"] = cells["CCS CATEGORY"]
        table["category_name"] = cells.get("CCS CATEGORY DESCRIPTION")
    if levels:
        names = [cells.get(f"{level} LABEL", cells[level]) for level in levels]
        for depth, (level, name) in enumerate(zip(levels, names, strict=True)):
            _refuse_damaged_level(cells[level], name, depth, path)
        table["levels"] = _joined([cells[level] for level in levels])
        table["level_names"] = _joined([name.str.replace(SEPARATOR, "/") for name in names])
    return table


def _joined(columns: list[pd.Series]) -> pd.Series:
    return columns[0].str.cat(columns[1:], sep=SEPARATOR) if columns[1:] else columns[0]


def _refuse_damaged_codes(codes: pd.Series, revision: str, path: Path) -> None:
    cause = "this is no diagnosis code. A spreadsheet may have dropped its zeros, or the file is for procedures"
    _refuse(codes.map(lambda code: icd.read(revision, code) is None), path, cause)
    _refuse(codes.duplicated(), path, "this code is listed twice. A spreadsheet may have dropped its zeros")


def _refuse_damaged_level(levels: pd.Series, names: pd.Series, depth: int, path: Path) -> None:
    given = levels != ""
    _refuse(given & ~levels.str.fullmatch(rf"\d+(\.\d+){{{depth}}}"), path, "a level is not numbered like 7.2.11")
    if depth:  # AHRQ itself spells some labels in two ways, but their first word agrees.
        first_words = names.str.lower().str.split().str[0]
        differs = given & (first_words != first_words.groupby(levels).transform("first"))
        _refuse(differs, path, "this level has two names. A spreadsheet may have turned 2.10 into 2.1")


def _refuse(faulty: pd.Series, path: Path, cause: str) -> None:
    if faulty.any():
        raise InputError(f"{path}, row {faulty.idxmax()}: {cause}.")
