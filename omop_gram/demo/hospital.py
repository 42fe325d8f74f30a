"""Draws patients, their visits, diagnoses and lab results, apart from any layout."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from omop_gram.demo import diseases, laboratory

NAME = "omop-gram synthetic demo"
FIRST_DAY = pd.Timestamp("2012-01-01")
DAYS = 9 * 365
VISIT_TYPES = {"outpatient": 0.8, "emergency": 0.1, "inpatient": 0.1}
YEARS_TO_LEAVE, YEARS_TO_DIE = 14, 60  # on average

# How a hospital keeps its records. A seed gives the same people under every habit.
HABITS = {
    "enrolment": "observation periods run from joining to leaving, as in claims; the default",
    "ehr": "they run from the first visit to the last, so nobody's leaving is known",
    "no_periods": "there are none",
    "few_deaths": "only a third of the deaths are recorded",
    "sick_leave": "the sicker leave sooner",
    "icd9": "ICD-9-CM throughout, where the default changes to ICD-10-CM in October 2015",
    "icd10": "ICD-10-CM throughout",
}


@dataclass(frozen=True)
class Hospital:
    name: str
    people: pd.DataFrame  # person_id, sex, birth_year, start, end, died
    periods: pd.DataFrame  # person_id, start, end
    truth: pd.DataFrame  # person_id, true_risk, days_since_visit, must_score: see `_truth`
    visits: pd.DataFrame  # visit_id, person_id, start, end, visit_type
    diagnoses: pd.DataFrame  # visit_id, person_id, start, vocabulary, code, category, icd9
    lab_results: pd.DataFrame  # visit_id, person_id, taken_at, value, is_censored, text, and the test's columns
    lab_tests: pd.DataFrame  # Also LOINC codes that no local code stands for.

    @property
    def dictionary(self) -> pd.DataFrame:
        return self.lab_tests[["code", "name"]].dropna().drop_duplicates()


def generate(
    n_patients: int = 6000, *, seed: int = 0, planted_risk: bool = True, labs: bool = True, habits: Collection[str] = ()
) -> Hospital:
    """Without `planted_risk`, heart failure strikes regardless of age, sex and history. See HABITS for `habits`."""
    if unknown := set(habits) - HABITS.keys():
        raise ValueError(f"Unknown habits: {', '.join(sorted(unknown))}.")
    random = np.random.default_rng(seed)
    people = _people(random, n_patients)
    courses = diseases.courses(random, people, planted_risk)
    haste = np.sqrt(courses.rate_on(people.start.to_numpy()) / diseases.YEARLY_RATE) if "sick_leave" in habits else 1
    people = people.assign(leave_rate=haste / YEARS_TO_LEAVE, leaves=people.start + 30 + (people.stays // haste))
    people["end"] = people[["leaves", "dies"]].min(axis=1).clip(upper=DAYS).astype(int)
    people["died"] = (people.dies == people.end) & ((people.person_id % 3 == 0) | ("few_deaths" not in habits))
    visits = _visits(random, people, courses.heart_failure_day)
    icd10_from = (
        pd.Timestamp.max if "icd9" in habits else pd.Timestamp.min if "icd10" in habits else diseases.ICD10_FROM
    )
    diagnoses = diseases.diagnoses(random, _dated(visits).assign(day=visits.start), courses, icd10_from)
    tests = laboratory.read_tests()
    results = laboratory.results(random, _dated(visits if labs else visits[:0]), tests)
    name = f"{NAME} of {n_patients} patients, seed {seed}"
    seen = visits.groupby("person_id", as_index=False).agg({"start": "min", "end": "max"})
    knows_leaving = not {"ehr", "no_periods"} & set(habits)
    periods = people[seen.columns] if knows_leaving else seen[: 0 if "no_periods" in habits else None]
    truth = _truth(people, courses, DAYS - seen.end, knows_leaving)
    recorded = _dated(people[["person_id", "sex", "birth_year", "start", "end", "died"]])
    return Hospital(name, recorded, _dated(periods), truth, _dated(visits), diagnoses, results, tests)


def _people(random: np.random.Generator, count: int) -> pd.DataFrame:
    """Times are days from the first, until `_dated`."""
    start = random.integers(0, DAYS // 2, count)
    age = random.integers(35, 88, count)
    stays, lives = (random.exponential(years * 365, count).astype(int) for years in (YEARS_TO_LEAVE, YEARS_TO_DIE))
    return pd.DataFrame(
        {
            "person_id": np.arange(1, count + 1),
            "sex": random.choice(["F", "M"], count),
            "age": age,
            "birth_year": FIRST_DAY.year + start // 365 - age,
            "start": start,
            "stays": stays,
            "dies": start + 30 + lives,
        }
    )


def _truth(people: pd.DataFrame, courses: diseases.Courses, unseen: pd.Series, knows_leaving: bool) -> pd.DataFrame:
    """The chance that heart failure is recorded in the year after the data end, and who must get a risk.

    Where leaving is known, it supposes that the person stays. Otherwise it is nil for those who have left or died.
    """
    is_here = (people.leaves > DAYS) & (people.dies > DAYS) & (courses.heart_failure_day > DAYS)
    exit_rate, risk, remains = 1 / YEARS_TO_DIE + people.leave_rate * (not knows_leaving), 0.0, is_here * 1.0
    for day in range(DAYS, DAYS + 365, 5):
        rate = courses.rate_on(np.full(len(people), day))
        ends = -np.expm1(-(rate + exit_rate) * 5 / 365)
        risk, remains = risk + remains * ends * rate / (rate + exit_rate), remains * (1 - ends)
    must_score = is_here & (knows_leaving | (unseen < 365))
    return people[["person_id"]].assign(true_risk=risk, days_since_visit=unseen, must_score=must_score)


def _visits(random: np.random.Generator, people: pd.DataFrame, heart_failure_day: np.ndarray) -> pd.DataFrame:
    """A first visit, some more each year, and one when heart failure begins."""
    start, end = people.start.to_numpy(), people.end.to_numpy()
    later = np.repeat(people.index, random.poisson(random.gamma(4, 0.5, len(people)) * (end - start) / 365))
    cases = np.flatnonzero(heart_failure_day <= end)
    who = np.concatenate([people.index, later, cases])
    day = np.concatenate([start, random.integers(start[later], end[later] + 1), heart_failure_day[cases]]).astype(int)
    kind = random.choice(list(VISIT_TYPES), len(who), p=list(VISIT_TYPES.values()))
    last_day = np.minimum(day + (kind == "inpatient") * random.geometric(0.25, len(who)), end[who])
    visits = pd.DataFrame({"person_id": who + 1, "start": day, "end": last_day, "visit_type": kind})
    visits = visits.drop_duplicates(["person_id", "start"], ignore_index=True)
    return visits.assign(visit_id=random.permutation(len(visits)) + 1)  # As in real warehouses, ids tell no order.


def _dated(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(**{name: FIRST_DAY + pd.to_timedelta(rows[name], "D") for name in ("start", "end")})
