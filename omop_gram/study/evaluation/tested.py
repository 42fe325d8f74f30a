"""Risks of people whom the models did not learn from, and the tables that are made of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from omop_gram.study.data.follow_up import ENDINGS, FollowUp
from omop_gram.study.data.records import as_dates
from omop_gram.study.data.source import Source
from omop_gram.study.evaluation.curves import curves
from omop_gram.study.evaluation.metrics import LEAST_IN_GROUP, OWN_SCORE, WITH_OWN_SCORE, evaluate
from omop_gram.study.models.risk_model import Sample

_AGES = {"age under 50": (-1, 50), "age 50 to 64": (50, 65), "age 65 to 79": (65, 80), "age 80 and over": (80, 200)}


@dataclass(frozen=True)
class Tested:
    entries: pd.DataFrame  # person, person_id, day, days, ending, split
    risks: dict[int, dict[str, np.ndarray]]  # by horizon and model, the main ones first

    @classmethod
    def of(cls, sample: Sample, risks: Mapping[str, np.ndarray], split: str) -> Self:
        """Each model has a column for each horizon, or one value an entry for the main horizon."""
        columns = {name: each.reshape(len(each), -1).T for name, each in risks.items()}
        by_horizon = {
            horizon: {name: each[place] for name, each in columns.items() if place < len(each)}
            for place, horizon in enumerate(sample.horizons)
        }
        return cls(sample.entries.assign(split=split).reset_index(drop=True), by_horizon)

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        risks = {
            horizon: {name: np.concatenate([part.risks[horizon][name] for part in parts]) for name in models}
            for horizon, models in parts[0].risks.items()
        }
        return cls(pd.concat([part.entries for part in parts], ignore_index=True), risks)

    def metrics(self, source: Source, threshold: float | None = None) -> pd.DataFrame:
        """Without a `threshold`, every subgroup is judged at the share of cases among all."""
        tables, whole = [], FollowUp.of(self.entries)
        for place, (horizon, risks) in enumerate(self.risks.items()):
            observed = np.average(whole.cases(horizon), weights=whole.weights(horizon))
            for subgroup, rows, models in self._subgroups(source, risks):
                entries = self.entries[rows]
                follow_up = FollowUp.of(entries)
                labels, weights = follow_up.cases(horizon), follow_up.weights(horizon)
                if min(labels.sum(), (weights[~labels] > 0).sum()) >= LEAST_IN_GROUP and follow_up.reaches(horizon):
                    chosen = {name: risks[name][rows] for name in models}
                    options = {"weights": weights, "threshold": threshold if threshold and not place else observed}
                    found = evaluate(chosen, labels, entries.person_id.to_numpy(), **options)
                    tables.append(found.assign(subgroup=subgroup, horizon_days=horizon))
        return pd.concat(tables, ignore_index=True)

    def curves(self) -> pd.DataFrame:
        horizon, risks = next(iter(self.risks.items()))
        complete = {name: each for name, each in risks.items() if not np.isnan(each).any()}
        return curves(complete, FollowUp.of(self.entries), horizon)

    def predictions(self) -> pd.DataFrame:
        """A row for each entry, horizon and model. The label of a censored entry is unknown."""
        entries, follow_up = self.entries, FollowUp.of(self.entries)
        shared = entries[["person_id", "split"]].assign(index_date=as_dates(entries.day), days_followed=entries.days)
        shared["ending"] = pd.Categorical.from_codes(entries.ending, ENDINGS)
        tables = [
            shared.assign(horizon_days=horizon, model=name, risk=each, weight=follow_up.weights(horizon)).assign(
                label=pd.Series(follow_up.cases(horizon), dtype="Int64").mask(follow_up.lost(horizon))
            )
            for horizon, risks in self.risks.items()
            for name, each in risks.items()
        ]
        return pd.concat(tables, ignore_index=True).dropna(subset="risk")

    def _subgroups(
        self, source: Source, risks: Mapping[str, np.ndarray]
    ) -> Iterator[tuple[str, np.ndarray, list[str]]]:
        models = [name for name, each in risks.items() if not np.isnan(each).any()]
        yield "all", np.ones(len(self.entries), bool), models
        if OWN_SCORE in risks and OWN_SCORE not in models:
            yield WITH_OWN_SCORE, ~np.isnan(risks[OWN_SCORE]), [models[0], OWN_SCORE]
        yield from ((name, rows, models) for name, rows in subgroups(source, self.entries).items())


@dataclass(frozen=True)
class Evaluation:
    attrition: pd.DataFrame
    participants: pd.DataFrame
    tested_on: str
    tested: Tested
    metrics: pd.DataFrame
    backtest: pd.DataFrame
    card: pd.DataFrame


def subgroups(source: Source, entries: pd.DataFrame) -> dict[str, np.ndarray]:
    """By sex and age, and by race and ethnicity where they are recorded."""
    ages, sexes = source.records.ages(entries), source.records.people.sex.to_numpy()[entries.person]
    groups = {"female": sexes == "F", "male": sexes == "M"}
    groups |= {name: (ages >= youngest) & (ages < oldest) for name, (youngest, oldest) in _AGES.items()}
    for kind, values in source.groups.reindex(entries.person).items():
        groups |= {f"{kind}: {value}": (values == value).to_numpy() for value in sorted(values.dropna().unique())}
    return groups
