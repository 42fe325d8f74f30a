"""Lab results under local codes, with the faults of real ones: odd names and units, limits and sentinels."""

from pathlib import Path

import numpy as np
import pandas as pd

SHARE_OF_VISITS = 0.13  # That draw the first panel. Each later one is rarer.
DETECTION_LIMITS = {"CRP": 1.0}


def read_tests() -> pd.DataFrame:
    return pd.read_csv(Path(__file__).with_name("lab_tests.csv"), keep_default_na=False, na_values="")


def results(random: np.random.Generator, visits: pd.DataFrame, tests: pd.DataFrame) -> pd.DataFrame:
    panels = tests.panel.dropna().unique()
    visit, panel = np.nonzero(
        random.random((len(visits), len(panels))) < SHARE_OF_VISITS * 0.75 ** np.arange(len(panels))
    )
    minutes = pd.to_timedelta(random.normal(11 * 60, 240, len(visit)).astype(int) % (24 * 60), "min")
    drawn = visits.iloc[visit]
    drawn = drawn[["visit_id", "person_id"]].assign(taken_at=drawn.start + minutes, panel=panels[panel])
    rows = drawn.merge(tests)
    noise = random.normal(size=len(rows)) * rows.sd
    value = (rows["median"] * np.exp(noise / rows["median"].replace(0, np.nan))).fillna(noise)
    value = (value * 10**rows.decimals).round() / 10**rows.decimals
    limit = rows.code.map(DETECTION_LIMITS).astype(float)
    chance = random.random(len(rows))
    return rows.assign(
        value=value.mask(value < limit, limit).mask(value.notna() & (chance < 0.001), 9999999),
        is_censored=value < limit,
        text=pd.Series(np.where(chance < 0.1, "POS", "NEG")).where(value.isna()),
    )
