"""A site's lab codes: read from a file, and prepared for comparing."""

import zlib
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from omop_gram import files
from omop_gram.errors import InputError
from omop_gram.labs.text.reading import read_names, specimen_group
from omop_gram.labs.units.spelling import read_unit, unit_in_name
from omop_gram.labs.values import DECILES, Samples, completed
from omop_gram.ragged import Members

KEY = ["source", "code", "unit"]
TEXTS = [*KEY, "name", "specimen", "loinc"]
_COUNTS = ["n_results", "n_patients", "n_text", "n_censored"]
NUMBERS = [*_COUNTS, "mean", "sd", "minimum", "maximum", *DECILES, "range_low", "range_high"]
_UNCOUNTED = 0.6  # The frequency of every code at a site that gives no counts.


def read_codes(path: str | Path, encoding: str | None = None) -> pd.DataFrame:
    optional = [name for name in TEXTS + NUMBERS if name != "code"]
    table = files.read_table(path, ["code"], optional, unescape=True, encoding=encoding)
    codes = table.reindex(columns=TEXTS, fill_value="").assign(**{name: files.numbers(table, name) for name in NUMBERS})
    codes = codes.assign(loinc=codes.loinc.str.strip()).drop_duplicates()
    codes.attrs.clear()
    is_loinc = codes.loinc.str.fullmatch(r"(\d{1,7}-\d)?")
    faults = {
        "has no code": codes.code.str.strip() == "",
        "repeats a code and unit with other figures": codes.duplicated(KEY),
        "has a negative count": (codes[_COUNTS] < 0).any(axis="columns"),
        "has deciles that fall": (codes[DECILES] < codes[DECILES].cummax(axis="columns")).any(axis="columns"),
        "has a loinc that is no LOINC code; a spreadsheet may have made it a date": ~is_loinc,
    }
    for fault, rows in faults.items():
        if rows.any():
            raise InputError(f"{path}, row {rows.idxmax()} {fault}.")
    return codes.reset_index(drop=True)


def standardised(codes: pd.DataFrame) -> pd.DataFrame:
    """Every column that mapping reads, with empty text and NaN for what is unknown."""
    texts = codes.reindex(columns=TEXTS).astype(object).fillna("").astype(str)
    numbers = codes.reindex(columns=NUMBERS).astype(float)
    return codes.assign(**texts, **numbers.where(np.isfinite(numbers))).reset_index(drop=True)


class Site:
    """Arrays with one entry for each row of `table`."""

    def __init__(self, codes: pd.DataFrame, whole_words: Collection[str] = ()) -> None:
        self.table = table = standardised(codes)
        # Many systems have no name but the code itself. An i2b2 prefix is no part of it, and a number says nothing.
        spoken = table.code.str.replace(r"^[^:]*:", "", regex=True).where(lambda code: code.str.contains(r"[^\d\s.-]"))
        self.names: list[str] = table.name.where(table.name.str.strip() != "", spoken).fillna("").tolist()
        stated, rests = zip(*map(unit_in_name, self.names), strict=True) if len(table) else ((), ())
        self.readings = read_names(rests, table.specimen.tolist(), whole_words)
        units = [unit if unit.kind else other for unit, other in zip(map(read_unit, table.unit), stated, strict=True)]
        self.unit = np.array(units, object)
        self.unit_id, self.distinct_units = pd.factorize(self.unit)
        self.kind = np.array([unit.kind for unit in units], object)
        self.dimension = np.array([unit.dimension for unit in self.distinct_units], object)[self.unit_id]
        self.specimen = np.array([reading.specimen for reading in self.readings], object)
        self.group = np.array([specimen_group(specimen) for specimen in self.specimen], object)
        self.timed = np.array([reading.timed for reading in self.readings], bool)
        self.is_sum, self.is_ratio = (
            pd.Series(rests, dtype=str).str.contains(rf"\w\w\.? ?[{sign}] ?\w\w").to_numpy(bool) for sign in "+/"
        )
        self.code_id = table.groupby(["source", "code"]).ngroup().to_numpy()

        self.deciles = completed(table[DECILES].to_numpy(), table["mean"].to_numpy(), table.sd.to_numpy())
        self.samples = Samples.of(self.deciles, table[["range_low", "range_high"]].to_numpy(), units)
        self.samples_of = Members(self.samples.owner)
        numbers, texts = table.n_results.fillna(0) + table.n_censored.fillna(0), table.n_text.fillna(0)
        self.textual = (texts > numbers).to_numpy() | (self.kind == "text")
        self.numeric = np.isin(np.arange(len(table)), self.samples.owner) & ~self.textual
        self.volume = (numbers + texts).to_numpy()
        self.frequency = frequencies(self.volume) if self.volume.any() else np.full(len(table), _UNCOUNTED)

    def __len__(self) -> int:
        return len(self.table)


def frequencies(volume: np.ndarray) -> np.ndarray:
    """1 for the commonest test, falling to 0 for one that is 100,000 times rarer."""
    return np.clip(1 + np.log10((volume + 1) / (volume.max(initial=0) + 1)) / 5, 0.05, 1) * (volume > 0)


def lots(texts: pd.Series) -> np.ndarray:
    """A fixed number from 0 to 1 for each text, by which codes are split in the same way in every run."""
    return np.array([zlib.crc32(text.encode()) % 1000 / 1000 for text in texts])
