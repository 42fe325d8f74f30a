"""Names lab codes, and finds the LOINC codes that the warehouse already gives them."""

from pathlib import Path

import pandas as pd

from omop_gram.errors import InputError
from omop_gram.files import read_table
from omop_gram.warehouse import terminology
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.schemas import columns

_NAME = columns(text="code name")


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
    in_i2b2 = warehouse.layout == "i2b2"
    names, loincs = _from_paths(warehouse, labs) if in_i2b2 else _from_vocabulary(warehouse, labs, own)
    entries = dictionary.set_index("code").replace("", None)
    codes = labs.code.str.strip()
    if in_i2b2:  # A laboratory's own dictionary knows nothing of i2b2's prefixes.
        codes = codes.where(codes.isin(entries.index), codes.str.replace("^[^:]*:", "", regex=True))
    # The dictionary's reader drops the `.0` of a code that was saved as a float. The warehouse may keep it.
    codes = codes.where(codes.isin(entries.index), codes.str.replace(r"(\d)\.0$", r"\1", regex=True))
    return labs.assign(
        name=codes.map(entries.name).astype(object).fillna(names), specimen=codes.map(entries.specimen), loinc=loincs
    )


def _from_vocabulary(warehouse: Warehouse, labs: pd.DataFrame, own: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    own = own.sort_values("name").drop_duplicates(["source", "code"])
    names = labs[["source", "code"]].merge(own, how="left").name.astype(object).set_axis(labs.index)
    local = warehouse.query("omop/local_code_name", _NAME).to_pandas().set_index("code").name
    targets = terminology.concepts(warehouse, labs.concept_id.dropna().tolist())
    loincs = targets.concept_code[targets.vocabulary_id == "LOINC"]
    return names.fillna(labs.code.map(local)), labs.concept_id.map(loincs)


def _from_paths(warehouse: Warehouse, labs: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """A local code is mapped when it lies right below one LOINC term."""
    paths = terminology.concept_paths(warehouse, labs.code).dropna(subset="name")
    above = terminology.concepts_above(warehouse, labs.code[loinc_in(labs.code).isna()])
    parents = above.assign(loinc=loinc_in(above.code))[above.distance == 1].dropna(subset="loinc")
    parents = parents.drop_duplicates(["below", "loinc"]).drop_duplicates("below", keep=False)
    names = labs.code.map(paths.drop_duplicates("code").set_index("code").name)
    return names, loinc_in(labs.code).fillna(labs.code.map(parents.set_index("below").loinc))


def loinc_in(concept_codes: pd.Series) -> pd.Series:
    return concept_codes.astype(object).str.extract(r"(?i)^(?:[^:]*LOINC|LNC?):(\d{1,7}-\d)$", expand=False)
