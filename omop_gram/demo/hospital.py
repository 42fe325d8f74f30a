"""Draws patients, their visits, diagnoses and lab results, apart from any layout."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from omop_gram.demo import diseases, laboratory

NAME = "omop-gram synthetic demo"
FIRST_DAY = pd.Timestamp("2012-01-01")
DAYS = 9 * 365
VISIT_TYPES = {"outpatient": 0.8, "emergency": 0.1, "inpatient": 0.1}


@dataclass(frozen=True)
class Hospital:
    name: str
    people: pd.DataFrame  # person_id, sex, birth_year, start, end, died
    visits: pd.DataFrame  # visit_id, person_id, start, end, visit_type
    diagnoses: pd.DataFrame  # visit_id, person_id, start, vocabulary, code, category, icd9
    lab_results: pd.DataFrame  # visit_id, person_id, taken_at, value, is_censored, text, and the test's columns
    lab_tests: pd.DataFrame  # Also LOINC codes that no local code stands for.

    @property
    def dictionary(self) -> pd.DataFrame:
        return self.lab_tests[["code", "name"]].dropna().drop_duplicates()


def generate(n_patients: int = 6000, *, seed: int = 0, planted_risk: bool = True, labs: bool = True) -> Hospital:
    """Without `planted_risk`, heart failure strikes regardless of age, sex and history."""
    random = np.random.default_rng(seed)
    people = _people(random, n_patients)
    courses = diseases.courses(random, people, planted_risk)
    visits = _visits(random, people, courses.heart_failure_day)
    diagnoses = diseases.diagnoses(random, _dated(visits).assign(day=visits.start), courses)
    tests = laboratory.read_tests()
    results = laboratory.results(random, _dated(visits if labs else visits[:0]), tests)
    name = f"{NAME} of {n_patients} patients, seed {seed}"
    return Hospital(name, _dated(people).drop(columns="age"), _dated(visits), diagnoses, results, tests)


def _people(random: np.random.Generator, count: int) -> pd.DataFrame:
    """Times are days from the first, until `_dated`."""
    start = random.integers(0, DAYS // 2, count)
    age = random.integers(35, 88, count)
    leaves, dies = (start + 30 + random.exponential(years * 365, count).astype(int) for years in (14, 60))
    end = np.minimum(np.minimum(leaves, dies), DAYS)
    return pd.DataFrame(
        {
            "person_id": np.arange(1, count + 1),
            "sex": random.choice(["F", "M"], count),
            "age": age,
            "birth_year": FIRST_DAY.year + start // 365 - age,
            "start": start,
            "end": end,
            "died": dies == end,
        }
    )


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
