"""Who is studied or scored, and from which day. An entry is a person with an index date."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from omop_gram.ragged import ranges
from omop_gram.study.data.records import NEVER, YEAR, AncestorsByCode, Records
from omop_gram.study.definition import Design


@dataclass(frozen=True)
class Source:
    """A warehouse, as a study sees it."""

    records: Records
    described: str
    ancestors: pd.DataFrame  # the rows of `code_ancestor`
    hierarchy: AncestorsByCode
    heart_failure: pd.DataFrame  # its diagnoses, whatever the outcome is
    outcomes: pd.DataFrame  # person, onset, known: every record of the outcome
    outcome_is_cohort: bool = False
    cohort: pd.DataFrame | None = None  # person, day: the user's entries
    members: np.ndarray | None = None  # the people of a patient set

    def first_outcome(self, column: str) -> np.ndarray:
        days = np.full(len(self.records.people), NEVER)
        np.minimum.at(days, self.outcomes.person.to_numpy(), self.outcomes[column].to_numpy())
        return days


@dataclass(frozen=True)
class Population:
    entries: pd.DataFrame  # person, day and, in a study, label
    steps: list[tuple[str, int, int, int | None]] = field(default_factory=list)

    def keep(self, reason: str, kept: np.ndarray | pd.Series | bool = True) -> Population:
        entries = self.entries[np.broadcast_to(kept, len(self.entries))].reset_index(drop=True)
        cases = int(entries.label.sum()) if "label" in entries else None
        return replace(
            self, entries=entries, steps=[*self.steps, (reason, len(entries), entries.person.nunique(), cases)]
        )

    @property
    def attrition(self) -> pd.DataFrame:
        """What remains after each step."""
        table = pd.DataFrame(self.steps, columns=["reason", "n_entries", "n_people", "n_cases"])
        return table.astype({"n_cases": "Int64"}).rename_axis("step").reset_index()

    def explained(self) -> str:
        return "; ".join(f"{reason}: {entries:,}" for reason, entries, *_ in self.steps)


def study_population(source: Source, design: Design) -> Population:
    """The same rules for everyone: a case with short follow-up leaves the study just as a non-case does."""
    records, washout = source.records, design.washout(source.cohort is not None)
    entries = _anniversaries(records.periods, washout) if source.cohort is None else source.cohort
    entries = _with_periods(entries, records)
    opens = entries.day + design.gap_days
    onset = source.first_outcome("onset")[entries.person]
    entries = entries.assign(
        closes=opens + design.horizon_days,
        label=(onset > opens) & (onset <= opens + design.horizon_days),
        is_new=onset > opens,
        death=records.people.death.to_numpy()[entries.person],
    )
    first = "Yearly index dates" if source.cohort is None else "Entries of the target cohort"
    study = _in_set(Population(entries).keep(first), source)
    study = study.keep("Alive and observed on the index date", study.entries.end.notna() & _is_alive(study))
    study = _with_history(study, records, washout)
    study = study.keep("No earlier outcome", study.entries.is_new)

    # Death ends the time at risk, so follow-up is then complete; but only where survivors could be followed too.
    rest = study.entries
    died = (rest.death <= rest.closes) & (rest.death <= rest.end + 30) & (rest.closes <= records.periods.end.max())
    study = study.keep("Followed to the horizon or to death", (rest.end >= rest.closes) | died)
    if design.deaths == "exclude":
        study = study.keep("Alive at the horizon", study.entries.death > study.entries.closes)
    return replace(study, entries=study.entries[["person", "day", "label"]])


def scored_population(source: Source, design: Design) -> Population:
    """The cohort's entries, or else everyone on their last observed day. It needs nothing from after that day."""
    records = source.records
    if source.cohort is None:
        entries = records.periods.drop_duplicates("person", keep="last").assign(day=lambda periods: periods.end)
        entries = entries.assign(death=np.where(records.people.death.to_numpy()[entries.person] < NEVER, -NEVER, NEVER))
    else:
        entries = _with_periods(source.cohort, records)
        entries = entries.assign(death=records.people.death.to_numpy()[entries.person])
    first = "People on their last observed day" if source.cohort is None else "Entries of the target cohort"
    scored = _in_set(Population(entries).keep(first), source)
    scored = _with_history(scored.keep("Alive", _is_alive(scored)), records, design.washout(source.cohort is not None))
    known_by = NEVER - 1 if source.cohort is None else scored.entries.day
    scored = scored.keep("No earlier outcome", source.first_outcome("known")[scored.entries.person] > known_by)
    return replace(scored, entries=scored.entries[["person", "day"]])


def _anniversaries(periods: pd.DataFrame, washout: int) -> pd.DataFrame:
    """The end of the washout and each year after it. No visit or diagnosis has a say in these dates."""
    first = periods.start.to_numpy() + washout
    counts = np.maximum((periods.end.to_numpy() - first) // YEAR + 1, 0)
    days = np.repeat(first, counts) + YEAR * ranges(np.zeros_like(counts), counts)
    return pd.DataFrame({"person": np.repeat(periods.person.to_numpy(), counts), "day": days})


def _with_periods(entries: pd.DataFrame, records: Records) -> pd.DataFrame:
    """Sorted, each with the `start` and `end` of the period that holds it, if any does."""
    entries = entries[["person", "day"]].drop_duplicates().sort_values("day")
    joined = pd.merge_asof(entries, records.periods.sort_values("start"), left_on="day", right_on="start", by="person")
    joined[["start", "end"]] = joined[["start", "end"]].where(joined.day <= joined.end)
    return joined.sort_values(["person", "day"], ignore_index=True)


def _in_set(population: Population, source: Source) -> Population:
    if source.members is None:
        return population
    return population.keep("In the patient set", population.entries.person.isin(source.members))


def _is_alive(population: Population) -> pd.Series:
    return population.entries.death > population.entries.day


def _with_history(population: Population, records: Records, washout: int) -> Population:
    if washout:
        entries = population.entries
        population = population.keep(f"Observed for {washout} days before", entries.day - entries.start >= washout)
    _, known = records.known(population.entries.person.to_numpy(), population.entries.day.to_numpy())
    return population.keep("A diagnosis known by the index date", known > 0)
