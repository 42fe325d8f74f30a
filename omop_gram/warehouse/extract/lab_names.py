"""Names lab codes, and finds the LOINC codes that the warehouse already gives them."""

from pathlib import Path

import pandas as pd

from omop_gram.errors import InputError
from omop_gram.files import read_table
from omop_gram.warehouse.connection import Warehouse


def read_dictionary(path: str | Path, encoding: str | None = None) -> pd.DataFrame:
    rows = read_table(path, ["code", "name"], ["specimen"], unescape=True, encoding=encoding)
    rows = rows.reindex(columns=["code", "name", "specimen"], fill_value="").apply(lambda cells: cells.str.strip())
    rows = rows[rows.code != ""].drop_duplicates()
    if (repeated := rows.code.duplicated()).any():
        row = repeated.idxmax()
        raise InputError(f"{path}, row {row}: the code {rows.code[row]!r} has another name or specimen further up.")
    return rows.sort_values("code", ignore_index=True)


def described(warehouse: Warehouse, labs: pd.DataFrame, own: pd.DataFrame, dictionary: pd.DataFrame) -> pd.DataFrame:
    """Adds `name`, `specimen` and `loinc`. The dictionary's names come before the source concepts', `own`."""
    layout = warehouse.layout
    names, loincs = layout.lab_names(labs, own)
    entries = dictionary.set_index("code").replace("", None)
    codes = labs.code.str.strip()
    # A laboratory's own dictionary knows nothing of i2b2's prefixes.
    codes = codes.where(codes.isin(entries.index), codes.map(lambda code: layout.split_code(code)[1]).astype(str))
    # The dictionary's reader drops the `.0` of a code that was saved as a float. The warehouse may keep it.
    codes = codes.where(codes.isin(entries.index), codes.str.replace(r"(\d)\.0$", r"\1", regex=True))
    return labs.assign(
        name=codes.map(entries.name).astype(object).fillna(names), specimen=codes.map(entries.specimen), loinc=loincs
    )
