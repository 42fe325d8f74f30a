"""What a study asks: whose risk, of what, and over which days."""

from dataclasses import dataclass
from typing import Literal

from omop_gram.errors import InputError
from omop_gram.study import heart_failure
from omop_gram.study.data.records import YEAR


@dataclass(frozen=True)
class Design:
    """The outcome counts if it begins after the index date plus the gap, and within the horizon from there."""

    horizon_days: int = YEAR
    gap_days: int = 0
    washout_days: int | None = None  # by default a year, or none for a target cohort, which has its own rules
    deaths: Literal["keep", "exclude"] = "keep"  # of people who die during follow-up
    split: Literal["person", "time"] = "person"
    case_control: bool = False

    def __post_init__(self) -> None:
        days = (self.horizon_days - 1, self.gap_days, self.washout_days or 0)
        if not all(0 <= each <= 100 * YEAR for each in days):
            raise InputError("The horizon must be at least a day; it, the gap and the washout, 0 to 100 years.")
        if self.deaths not in ("keep", "exclude") or self.split not in ("person", "time"):
            raise InputError("Deaths are 'keep' or 'exclude', and the split is by 'person' or 'time'.")
        if self.case_control and self.split == "time":
            raise InputError("A case-control study is split by matched set, not by time.")

    def washout(self, has_cohort: bool) -> int:
        return (0 if has_cohort else YEAR) if self.washout_days is None else self.washout_days


@dataclass(frozen=True)
class Cohorts:
    """The user's choice of people and outcome. Without any, it is everyone and heart failure."""

    target: int | None = None
    outcome: int | None = None
    patient_set: int | None = None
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
    def outcome_described(self) -> str:
        return heart_failure.DESCRIPTION if self.outcome is None else f"The first entry into cohort {self.outcome}"
