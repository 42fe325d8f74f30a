"""The GRAM paper's design: confirmed cases, each with up to ten matched controls who inherit the case's date."""

import numpy as np
import pandas as pd

from omop_gram.study.data.population import Population, Source
from omop_gram.study.data.records import NEVER, YEAR
from omop_gram.study.definition import Design

CONTROLS = 10
CONFIRMING_VISITS = 3  # within a year of the first
AGES = 40, 85
_CONTROLS_STAY_FREE = 182  # days after the case's date


def matched_population(source: Source, design: Design, parts: np.ndarray, seed: int) -> Population:
    """`parts` numbers each person's part of the split; a matched set stays within one, and -1 takes no part.

    Everyone's history ends the day before the case's first diagnosis, less the gap, so it holds no trace of it.
    """
    records, onset = source.records, source.first_outcome("onset")
    everyone = np.arange(len(records.people))
    first_row, count = records.known(everyone)
    is_eligible = (parts >= 0) & (count > 0)
    for chosen in (source.members, None if source.cohort is None else source.cohort.person):
        is_eligible &= True if chosen is None else np.isin(everyone, chosen)
    people = records.people.assign(person=everyone, part=parts, onset=onset)[is_eligible]
    people["first_visit"] = records.diagnoses(first_row[is_eligible]).day
    people["last_visit"] = records.diagnoses((first_row + count - 1)[is_eligible]).day

    cases = people[people.onset < NEVER].assign(day=lambda cases: cases.onset - 1 - design.gap_days, label=True)
    study = Population(cases).keep("People with the outcome")
    if not source.outcome_is_cohort:  # A cohort has its own rules.
        visits = source.outcomes.drop_duplicates(["person", "known"])
        soon = visits.person[visits.known <= onset[visits.person] + YEAR].value_counts()
        confirmed = soon.index[soon >= CONFIRMING_VISITS]
        study = study.keep("Confirmed by three visits within a year", study.entries.person.isin(confirmed))
    ages = records.ages(study.entries.person.to_numpy(), study.entries.onset.to_numpy())
    study = study.keep("Aged 40 to 85", (ages >= AGES[0]) & (ages < AGES[1] + 1))
    study = study.keep("A diagnosis known by the index date", study.entries.first_visit <= study.entries.day)

    random = np.random.default_rng(seed)
    candidates = people[~people.person.isin(study.entries.person)]
    pools = dict(list(candidates.groupby(["part", "sex", "birth_year"])))
    entries = [
        entry
        for key, alike in study.entries.groupby(["part", "sex", "birth_year"])
        if key in pools
        for entry in _matched(alike, pools[key], random)
    ]
    table = pd.DataFrame(entries, columns=["person", "day", "label"]).astype({"person": int, "day": int, "label": bool})
    return Population(table.sort_values("person"), study.steps).keep("Cases with their controls")


def _matched(cases: pd.DataFrame, pool: pd.DataFrame, random: np.random.Generator) -> list[tuple[int, int, bool]]:
    """Controls are dealt a round at a time, so that the first cases do not use them up. Nobody is used twice."""
    first, last, onset, death = (pool[name].to_numpy() for name in ("first_visit", "last_visit", "onset", "death"))
    is_free, entries, matched = np.ones(len(pool), bool), [], set()
    for case in list(cases.itertuples()) * CONTROLS:
        fits = is_free & (abs(first - case.first_visit) <= YEAR) & (first <= case.day) & (last >= case.onset - 30)
        fits &= (onset > case.onset + _CONTROLS_STAY_FREE) & (death > case.day)
        if fits.any():
            chosen = random.choice(np.flatnonzero(fits))
            is_free[chosen] = False
            entries.append((pool.person.iat[chosen], case.day, False))
            matched.add((case.person, case.day, True))
    return [*sorted(matched), *entries]
