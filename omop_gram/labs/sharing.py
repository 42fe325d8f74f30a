"""Figures by LOINC code that may leave a hospital: none rests on fewer than 11 patients."""

import re

import numpy as np
import pandas as pd

from omop_gram.labs.codes import KEY, frequencies, standardised
from omop_gram.labs.reference import FIGURES, rounded
from omop_gram.labs.units.spelling import read_unit
from omop_gram.labs.values import DECILES
from omop_gram.privacy import FEWEST_PATIENTS

BANDS = 20
# The percentiles to publish, by how many patients there are, and how many points on either side each stands for.
_PLANS = ((110, range(10, 100, 10), 5), (55, (20, 50, 80), 15), (22, (50,), 25))
_PLAIN_NOTES = ("1.73_m2", "titer", "ratio", "INR", "copies", "cells", "text", "Log_copies", "Log_IU", "Log")


def from_bands(codes: pd.DataFrame, bands: pd.DataFrame) -> pd.DataFrame:
    """Replaces deciles of results, which one patient can fill, by means over distinct patients around each decile."""
    counts, totals = (
        bands.pivot(index=KEY, columns="band", values=name).reindex(columns=range(1, BANDS + 1)).fillna(0)
        for name in ("n_patients", "total")
    )
    patients = counts.sum(axis="columns")
    figures, open_rows = pd.DataFrame(np.nan, counts.index, DECILES), np.ones(len(counts), bool)
    for fewest, percents, reach in _PLANS:
        windows = {
            f"p{percent}": slice((percent - reach) * BANDS // 100, (percent + reach) * BANDS // 100)
            for percent in percents
        }
        sizes = pd.DataFrame({name: counts.iloc[:, window].sum(axis="columns") for name, window in windows.items()})
        fits = open_rows & (patients >= fewest) & (sizes >= FEWEST_PATIENTS).all(axis="columns")
        for name, window in windows.items():
            figures.loc[fits, name] = (totals.iloc[:, window].sum(axis="columns") / sizes[name])[fits]
        open_rows &= ~fits.to_numpy()
    measured = codes.drop(columns=DECILES).merge(figures.assign(measured=patients).reset_index(), how="left", on=KEY)
    return measured.assign(n_patients=measured.measured.fillna(measured.n_patients))


def from_deciles(codes: pd.DataFrame) -> pd.DataFrame:
    """Keeps only the deciles between which, by the code's count of patients, there is room for 11."""
    kept = {
        name: codes.n_patients >= min(fewest for fewest, percents, _ in _PLANS if int(name[1:]) in percents)
        for name in DECILES
    }
    return codes.assign(**{name: codes[name].where(enough) for name, enough in kept.items()})


def shareable(codes: pd.DataFrame) -> pd.DataFrame:
    """One local code speaks for each LOINC code and unit, and no count is given, so nothing can be subtracted."""
    codes = standardised(codes)
    codes = codes[(codes.loinc != "") & (codes.n_patients >= FEWEST_PATIENTS)]
    units = [read_unit(spelling) for spelling in codes.unit]
    volume = codes.n_results.fillna(0) + codes.n_text.fillna(0)
    codes = codes.assign(ucum=[_public(unit.ucum) for unit in units], frequency=frequencies(volume.to_numpy()).round(1))
    # Without knowing the unit, or which of two it is, another site would misread the figures.
    unread = (codes.unit.str.strip() != "") & np.array([not unit.ucum for unit in units], bool)
    unclear = unread | np.array([bool(unit.alternative) for unit in units], bool)
    codes.loc[unclear, FIGURES[1:]], codes.loc[unclear, "ucum"] = np.nan, ""
    rows = codes.sort_values("n_patients", ascending=False, kind="stable").drop_duplicates(["loinc", "ucum"])
    return rows[["loinc", "ucum"]].join(rounded(rows[FIGURES], 3)).sort_values(["loinc", "ucum"], ignore_index=True)


def _public(ucum: str) -> str:
    """An annotation is free text, and may name a ward or an analyser."""
    plain = re.sub(r"\{(.*?)\}", lambda note: note[0] if note[1] in _PLAIN_NOTES else "", ucum)
    return plain or ("1" if ucum else "")
