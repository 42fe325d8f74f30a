"""What other sites see under each LOINC code: unit, deciles, normal range and frequency."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from omop_gram import files
from omop_gram.errors import InputError
from omop_gram.files.formats import Format
from omop_gram.labs.catalogue import Catalogue
from omop_gram.labs.units.spelling import bridges, read_unit
from omop_gram.labs.values import DECILES, Nearest, Samples, completed
from omop_gram.ragged import Members, group_max

FORMAT = Format[pd.DataFrame]()
FIGURES = ["frequency", *DECILES, "range_low", "range_high"]
COLUMNS = ["format_version", "loinc", "ucum", *FIGURES]


def read_reference(path: str | Path, encoding: str | None = None) -> pd.DataFrame:
    table = files.read_table(path, COLUMNS[:3], FIGURES, unescape=True, encoding=encoding)
    versions = set(files.numbers(table, "format_version")) or {FORMAT.version}
    table = FORMAT.migrated(table, versions.pop() if len(versions) == 1 else None, path)
    loinc = table.loinc.str.strip()
    if (damaged := ~loinc.str.fullmatch(r"\d{1,7}-\d")).any():
        raise InputError(f"{path}, row {damaged.idxmax()}: {loinc[damaged.idxmax()]!r} is not a LOINC code.")
    rows = pd.DataFrame({"loinc": loinc, "ucum": table.ucum, **{name: files.numbers(table, name) for name in FIGURES}})
    rows.attrs.clear()
    return rows


def write_reference(rows: pd.DataFrame, path: str | Path) -> None:
    files.write_csv(rows.assign(format_version=FORMAT.version).reindex(columns=COLUMNS), path)


def rounded(figures: pd.DataFrame, digits: int) -> pd.DataFrame:
    return figures.map(lambda value: float(f"{value:.{digits}g}"))


class Reference:
    """The rows that the catalogue knows. `samples` are owned by concepts, and include conversions to moles or mass."""

    def __init__(self, tables: Sequence[pd.DataFrame], catalogue: Catalogue) -> None:
        rows = pd.concat(tables, ignore_index=True)
        rows = rows.assign(concept=catalogue.find(rows.loinc)).query("concept >= 0")
        # Another site may have taken the mass code for a molar test.
        rows = rows[~catalogue.contradicted(rows.concept.to_numpy(), map(read_unit, rows.ucum))]
        self.concept, self.units = rows.concept.to_numpy(), [read_unit(ucum) for ucum in rows.ucum]
        self.frequency = group_max(self.concept, rows.frequency.fillna(0).clip(0, 1).to_numpy(float), len(catalogue))
        ranges = rows[["range_low", "range_high"]].to_numpy(float)
        given = Samples.of(completed(rows[DECILES].to_numpy(float)), ranges, self.units)
        analytes = catalogue.table.analyte.to_numpy()[self.concept[given.owner]]
        versions = list(map(_conversions, analytes, given.dimension, strict=True))
        copies = given[np.arange(len(given)).repeat(np.fromiter(map(len, versions), int))]
        dimension = np.array([name for each in versions for name in each], object)
        scale = copies.scale * [factor for each in versions for factor in each.values()]
        self.is_converted = dimension != copies.dimension
        self.samples = replace(copies, owner=self.concept[copies.owner], dimension=dimension, scale=scale)
        self.nearest = Nearest(self.samples)
        self.of_measurand = Members(catalogue.ids["measurand"][self.samples.owner])


def _conversions(analyte: str, dimension: str) -> dict[str, float]:
    """The dimensions that the analyte's values can be given in, each with its factor."""
    amount, slash, rest = dimension.partition("/")
    per_mole = bridges(analyte)
    if amount not in per_mole:
        return {dimension: 1.0}
    return {other + slash + rest: size / per_mole[amount] for other, size in per_mole.items()}
