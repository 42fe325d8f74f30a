"""What a study asks: whose risk, of what, over which days, by which model, and what is made of the risks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, Self

from omop_gram.errors import InputError
from omop_gram.gram.settings import ModelSettings, named
from omop_gram.study import heart_failure
from omop_gram.study.data.observation import PeriodKind
from omop_gram.study.data.records import YEAR

HF = "hf"
HEART_FAILURE = "heart failure"
_NAME = re.compile(r"[a-z][a-z0-9_]{0,29}")
_SHARES_TABLES = re.compile(r"next|.*_(test|learning|validation)")  # `a_test` would store in `a_test_prediction`


@dataclass(frozen=True)
class Cohorts:
    """The people and the outcome, as ids in the cohort `table`. Without any, it is everyone and heart failure."""

    target: int | None = None
    outcome: int | None = None
    patient_set: int | None = None  # of i2b2
    table: str = "cohort"
    is_outcome_code = staticmethod(heart_failure.is_heart_failure)  # for a study without an outcome cohort

    def __post_init__(self) -> None:
        if self.target is not None and self.target == self.outcome:
            raise InputError("The target and the outcome are the same cohort, so nobody is at risk.")

    @property
    def population_described(self) -> str:
        dated = "People at yearly index dates" if self.target is None else f"Entries of cohort {self.target}"
        return dated if self.patient_set is None else f"{dated}, in patient set {self.patient_set}"

    @property
    def outcome_name(self) -> str:
        if self.outcome is None:
            return HEART_FAILURE
        return f"cohort {self.outcome}" + f" of {self.table}" * (self.table != Cohorts.table)

    @property
    def outcome_described(self) -> str:
        return heart_failure.DESCRIPTION if self.outcome is None else f"An entry into {self.outcome_name}"


@dataclass(frozen=True)
class Design:
    """The outcome counts if it begins after the index date plus the gap, and within the horizon from there."""

    horizon_days: int = YEAR
    gap_days: int = 0
    washout_days: int | None = None  # by default a year, or none for a target cohort, which has its own rules
    deaths: Literal["keep", "exclude"] = "keep"  # of people who die during follow-up
    split: Literal["person", "time"] = "person"
    case_control: bool = False
    other_horizons: tuple[int, ...] = ()  # in days, for which the same model gives risks too
    lookback_days: int | None = None  # an outcome this recent rules a person out; by default, any earlier one
    min_age: int | None = None
    max_age: int | None = None
    periods: PeriodKind | None = None  # by default, told from the data

    def __post_init__(self) -> None:
        lengths = (*(days - 1 for days in self.horizons), self.gap_days, self.washout_days or 0)
        if not all(0 <= each <= 100 * YEAR for each in lengths) or (self.lookback_days or 0) < 0:
            raise InputError("A horizon is a day to 100 years, the gap and washout 0 to 100; the look-back 0 or more.")
        if len(set(self.horizons)) < len(self.horizons):
            raise InputError("A horizon is given twice.")
        if self.deaths not in ("keep", "exclude") or self.split not in ("person", "time"):
            raise InputError("Deaths are 'keep' or 'exclude', and the split is by 'person' or 'time'.")
        if self.periods not in (None, "enrolment", "events"):
            raise InputError("Periods are 'enrolment' or 'events'.")
        if self.max_age is not None and self.max_age < (self.min_age or 0):
            raise InputError("--max-age is below --min-age.")
        if self.case_control and (self.split == "time" or self.lookback_days is not None):
            raise InputError("A case-control study is of first outcomes, and is split by matched set, not by time.")

    @property
    def horizons(self) -> tuple[int, ...]:
        return self.horizon_days, *self.other_horizons

    def washout(self, has_cohort: bool) -> int:
        return (0 if has_cohort else YEAR) if self.washout_days is None else self.washout_days


@dataclass(frozen=True)
class Training:
    method: str = "default"  # or one of the GRAM paper's seven
    preset: str = "default"  # the sizes and the optimiser
    hierarchy: Literal["ccs", "icd", "snomed"] = "ccs"
    members: int | None = None  # networks in the ensemble
    max_epochs: int | None = None
    search: int = 0  # random settings to try
    seed: int = 0
    folds: int | None = None  # of cross-validation, or 1 for none; by default five where cases are few
    checkpoints: str | Path | None = None  # a folder that keeps each epoch, so that a killed run resumes

    def __post_init__(self) -> None:
        if self.seed < 0 or self.search < 0:
            raise InputError("--seed and --search cannot be negative.")
        if self.folds is not None and self.folds not in (1, *range(3, 21)):
            raise InputError("--folds is 3 to 20, or 1 to test on the held-out people alone.")
        self.settings()

    def settings(self) -> ModelSettings:
        return named(self.method, self.preset, members=self.members, max_epochs=self.max_epochs)


@dataclass(frozen=True)
class Reporting:
    explain: bool = True
    threshold: float | None = None  # the risk from which a person is flagged
    high_risk_cohort: int | None = None  # the id under which the flagged are stored as a cohort
    baseline_score: str | Path | None = None  # a file with the user's own score, to test as one more baseline

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 < self.threshold < 1:
            raise InputError("--threshold is a risk, between 0 and 1.")
        if self.high_risk_cohort is not None and self.threshold is None:
            raise InputError("--high-risk-cohort needs --threshold.")


@dataclass(frozen=True)
class Study:
    """A question with a name, which starts the names of its results tables.

    Example:
        Study("readmission", Cohorts(target=1, outcome=2), Design(horizon_days=30, lookback_days=0))
    """

    name: str = HF
    cohorts: Cohorts = Cohorts()
    design: Design = Design()
    training: Training = Training()
    reporting: Reporting = Reporting()

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name.lower().replace("-", "_"))
        if not _NAME.fullmatch(self.name):
            raise InputError("A study's name is a letter and then up to 29 letters, digits, hyphens or underscores.")
        if _SHARES_TABLES.fullmatch(self.name):
            raise InputError(f"A study called {self.name} would share its tables with others. Choose another name.")

    @classmethod
    def of(cls, name: str = HF, *, horizon_days: int | Sequence[int] = (), **options: Any) -> Self:
        """From options named as the command's are, such as `outcome_cohort`. The first horizon is the main one."""
        first, *others = [*horizon_days] or [YEAR] if isinstance(horizon_days, Sequence) else [int(horizon_days)]
        options |= {"horizon_days": first, "other_horizons": tuple(others)}
        spelled = {"target": "target_cohort", "outcome": "outcome_cohort", "table": "cohort_table"}

        def part(kind: type) -> Any:
            names = {each.name: spelled.get(each.name, each.name) for each in fields(kind)}
            return kind(**{field: options.pop(option) for field, option in names.items() if option in options})

        study = cls(name, part(Cohorts), part(Design), part(Training), part(Reporting))
        if options:
            raise TypeError(f"A study has no option {', '.join(options)}.")
        return study

    @property
    def defaults_to_heart_failure(self) -> bool:
        """So that `predict stroke` cannot store risks of heart failure for want of an outcome."""
        return self.name.startswith((HF, "heart_failure"))
