"""Diagnoses, with heart failure's risk planted in families of related codes that are each rare."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from omop_gram.terminology import icd, packaged

# CCS categories, and how many times each multiplies the rate of heart failure once it has begun.
RISKS = {"96": 4.0, "97": 8.0, "100": 6.0, "50": 3.0, "156": 3.0, "103": 5.0}
HEART_FAILURE = "108"
YEARLY_RATE = 0.012  # At 60, with none of them.
ICD10_FROM = pd.Timestamp("2015-10-01")
_COMMONEST = "401.9 272.4 724.2 465.9 530.81 599.0 786.2 780.79 715.90 244.9 477.9 784.0 493.90 285.9 462 564.00"
_EVERYDAY = [*range(1, 10), *range(51, 62), *range(81, 96), 98, *range(122, 156), *range(197, 213), *range(245, 254)]


class Courses(NamedTuple):
    chronic: pd.DataFrame  # person_id, onset, and the row of `_codes`
    heart_failure_day: np.ndarray  # For each person; possibly after they leave.


def courses(random: np.random.Generator, people: pd.DataFrame, planted_risk: bool) -> Courses:
    codes, count = _codes(), len(people)
    start = people.start.to_numpy()
    onsets = start[:, None] + random.uniform(-3000, 2500, (count, len(RISKS)))
    onsets[random.random(onsets.shape) > 0.07] = np.inf
    rate = np.full(count, 3 * YEARLY_RATE)
    if planted_risk:
        rate = YEARLY_RATE * np.exp(0.03 * (people.age.to_numpy() - 60) + 0.2 * (people.sex == "M").to_numpy())
    day = np.full(count, np.inf)
    for begins in start + 90 * np.arange(40)[:, None]:
        ratio = np.where(planted_risk & (onsets <= begins[:, None]), list(RISKS.values()), 1).prod(1)
        wait = random.exponential(365 / (rate * ratio))
        day = np.where(np.isinf(day) & (wait < 90), np.ceil(begins + wait), day)
    onset_by_category = dict(zip(RISKS, onsets.T, strict=True)) | {HEART_FAILURE: day}
    chronic = [
        pd.DataFrame({"onset": onset, "row": random.choice(codes.index[codes.category == category], count)})
        for category, onset in onset_by_category.items()
    ]
    chronic += [pd.DataFrame({"onset": start + random.uniform(-2000, 3000, count), "row": _everyday(random, count)})]
    joined = pd.concat(chronic)
    return Courses(joined.assign(person_id=joined.index + 1)[np.isfinite(joined.onset)], day)


def diagnoses(random: np.random.Generator, visits: pd.DataFrame, courses: Courses) -> pd.DataFrame:
    """Each visit has everyday complaints, and records most of the person's chronic diseases."""
    everyday = visits.loc[visits.index.repeat(1 + random.poisson(1, len(visits)))]
    chronic = visits.merge(courses.chronic)
    is_recorded = (chronic.day == chronic.onset) | (chronic.day > chronic.onset) & (random.random(len(chronic)) < 0.6)
    rows = pd.concat([everyday.assign(row=_everyday(random, len(everyday))), chronic[is_recorded]], ignore_index=True)
    rows = rows.join(_codes(), on="row")
    is_early = rows.start < ICD10_FROM
    rows = rows.assign(vocabulary=np.where(is_early, icd.ICD9, icd.ICD10), code=rows.icd9.where(is_early, rows.icd10))
    return rows[["visit_id", "person_id", "start", "vocabulary", "code", "category", "icd9"]]


def _everyday(random: np.random.Generator, count: int) -> np.ndarray:
    codes = _codes()
    others = np.random.default_rng(0).permutation(codes.index[codes.category.astype(int).isin(_EVERYDAY)])[:700]
    rows = np.concatenate([codes.index[codes.icd9.isin(_COMMONEST.split())], others])
    weights = 1 / np.arange(3, len(rows) + 3)
    return random.choice(rows, count, p=weights / weights.sum())


@cache
def _codes() -> pd.DataFrame:
    """ICD-9-CM codes with their CCS category and one ICD-10-CM equivalent."""
    listed = [(category, code) for category, (_, codes) in packaged.ccs_categories().items() for code in codes]
    gem = packaged.icd10_to_icd9().drop_duplicates("icd10cm", keep="last").drop_duplicates("icd9cm", keep="last")
    codes = pd.DataFrame(listed, columns=["category", "icd9cm"]).merge(gem)
    return pd.DataFrame(
        {
            "category": codes.category,
            "icd9": [icd.dotted(icd.ICD9, code) for code in codes.icd9cm],
            "icd10": [icd.dotted(icd.ICD10, code) for code in codes.icd10cm],
        }
    )
