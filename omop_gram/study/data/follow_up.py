"""How each entry's follow-up ended, and what the censored still tell. Death competes with the outcome."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

CENSORED, OUTCOME, DEATH = range(3)
ENDINGS = ("censored", "outcome", "death")


@dataclass(frozen=True)
class FollowUp:
    days: np.ndarray  # from the start of the time at risk, 1 or more
    ending: np.ndarray  # of that day: CENSORED, OUTCOME or DEATH

    @classmethod
    def of(cls, entries: pd.DataFrame) -> Self:
        return cls(entries.days.to_numpy(), entries.ending.to_numpy())

    def cases(self, horizon: int) -> np.ndarray:
        return (self.ending == OUTCOME) & (self.days <= horizon)

    def lost(self, horizon: int) -> np.ndarray:
        return (self.ending == CENSORED) & (self.days < horizon)

    def reaches(self, horizon: int) -> bool:
        """Whether the risk by the horizon can be estimated, which it cannot if the last to be followed were lost."""
        return bool(self._still_followed[min(horizon, len(self._still_followed) - 1)] > 0)

    def weights(self, horizon: int) -> np.ndarray:
        """Those whose fate is known stand in for the lost. The weighted share of cases is Aalen and Johansen's."""
        lost = self.lost(horizon)
        return ~lost / np.where(lost, 1, self._still_followed[np.minimum(self.days, horizon)])

    def unseen(self, horizon: int) -> np.ndarray:
        """For each entry without the outcome, the share of its risk by the horizon that fell after it was lost.

        The chance of what was seen is then 1 - risk * (1 - unseen). As in Fine and Gray's model, the dead stay at
        risk for as long as people are usually followed.
        """
        cases, last = self.cases(horizon), min(horizon, len(self._still_followed) - 1)
        if not self.lost(horizon).any() or not cases.any():
            return np.zeros(len(cases))
        incidence = np.bincount(self.days[cases], self.weights(horizon)[cases], last + 1).cumsum()
        after = 1 - incidence / incidence[-1]  # of someone who is lost on each day
        followed = self._still_followed[: last + 1]
        lost_from = np.append((-np.diff(followed) * after[:-1])[::-1].cumsum()[::-1], 0)
        day = np.minimum(self.days, last)
        of_dead = lost_from[day] / np.maximum(followed[day], 1e-12)
        return np.select([self.ending == CENSORED, self.ending == DEATH], [after[day], of_dead]).clip(0, 1)

    @cached_property
    def _still_followed(self) -> np.ndarray:
        """Kaplan and Meier's chance of not being lost before each day. An event on a day comes before a loss."""
        ended = np.bincount(self.days)
        lost = np.bincount(self.days[self.ending == CENSORED], minlength=len(ended))
        could_be_lost = len(self.days) - ended.cumsum() + lost
        return np.append(1, np.cumprod(1 - lost / np.maximum(could_be_lost, 1)))
