"""A study's entries, split into those who train and those who test."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from omop_gram.errors import InputError
from omop_gram.gram.settings import ModelSettings
from omop_gram.study.data import splits
from omop_gram.study.data.case_control import matched_population
from omop_gram.study.data.follow_up import FollowUp
from omop_gram.study.data.histories import read_histories
from omop_gram.study.data.population import Population, study_population
from omop_gram.study.data.scope import Scope
from omop_gram.study.data.source import Source
from omop_gram.study.definition import Design
from omop_gram.study.evaluation.metrics import LEAST_IN_GROUP
from omop_gram.study.models.risk_model import RiskModel, Sample, train_risk_model
from omop_gram.study.models.search import random_search
from omop_gram.study.models.vocabulary import Coded

LEAST_TO_TRAIN = 40  # people with the outcome, and people without
_UNMATCHED_SHARE = 0.3  # of a case-control study's people, who are left for recalibration


@dataclass(frozen=True)
class Experiment:
    source: Source
    design: Design
    seed: int
    scope: Scope | None = None  # of a saved model that is to be tested
    test_part: splits.Part = splits.HELD_OUT
    is_fold: bool = False

    @cached_property
    def cohort(self) -> Population:
        return self._split(study_population(self.source, self.design, self.scope))

    @cached_property
    def matched(self) -> Population:
        ids = self.source.records.people.person_id.to_numpy()
        is_test = splits.is_held_out(ids, self.seed, self.test_part)
        parts = np.where(is_test, 1, np.where(self._is_unmatched(ids), -1, 0))
        return self._split(matched_population(self.source, self.design, parts, self.seed))

    @cached_property
    def training(self) -> Sample:
        return (
            self.part(self.matched, "train", self._least_to_train)
            if self.design.case_control
            else self.baseline_training
        )

    @cached_property
    def baseline_training(self) -> Sample:
        return self.part(self.cohort, "train", self._least_to_train)

    @cached_property
    def test(self) -> Sample:
        """Always of the unsampled cohort, where the model will be used. A fold is judged only with the others."""
        return self.part(self.cohort, "test", 0 if self.is_fold else LEAST_IN_GROUP)

    def matched_test(self, least: int = LEAST_IN_GROUP) -> Sample:
        return self.part(self.matched, "test", least)

    def folds(self, count: int) -> list[Experiment]:
        """Everyone is tested in one of them."""
        return [
            replace(self, test_part=(number / count, (number + 1) / count), is_fold=True) for number in range(count)
        ]

    def part(self, population: Population, use: Literal["train", "recalibrate", "test"], least: int) -> Sample:
        """`least` is how many people must have the outcome, and how many must not."""
        entries = population.entries[population.entries.is_test == (use == "test")]
        if self.design.case_control and use == "recalibrate":
            entries = entries[self._is_unmatched(entries.person_id.to_numpy())]
        horizons = self.design.horizons[: None if population is self.cohort else 1]
        for horizon in horizons:
            self._require(entries, horizon, least, f"to {use} on at {horizon} days", population)
        return replace(self.sample(entries), horizons=horizons)

    def sample(self, entries: pd.DataFrame) -> Sample:
        histories = Coded(read_histories(self.source.records, entries).sequences, self.source.meanings)
        return Sample(histories, entries, self.design.horizons)

    def train(
        self, settings: ModelSettings, trials: int = 0, checkpoints: Path | None = None
    ) -> tuple[RiskModel, pd.DataFrame]:
        """The model and its learning curves. One trained on matched sets is recalibrated on an unsampled cohort."""
        training = self.training
        unsampled = (
            self.part(self.cohort, "recalibrate", self._least_to_train // 2) if self.design.case_control else None
        )

        def loss_of(candidate: ModelSettings) -> float:
            return train_risk_model(training, candidate, self.seed, checkpoints)[1].validation_loss.min()

        settings = random_search(settings, trials, self.seed, loss_of)
        model, curve = train_risk_model(training, settings, self.seed, checkpoints)
        if unsampled:
            model = replace(model, horizons=unsampled.horizons, blend=model.blend.repeat(len(unsampled.horizons), 0))
            model = model.recalibrated(unsampled, by_age_and_sex=True)
        return model, curve

    def _require(self, entries: pd.DataFrame, horizon: int, least: int, purpose: str, population: Population) -> None:
        follow_up = FollowUp.of(entries)
        is_case = follow_up.cases(horizon)
        for kind, rows in {
            "cases": is_case,
            "people followed without the outcome": ~is_case & (follow_up.days >= horizon),
        }.items():
            if (count := entries.person[rows].nunique()) < least:
                recurs = self.design.lookback_days is None and self.source.outcome_is_cohort
                raise InputError(
                    f"Too few {kind} {purpose}: there are {count}, and at least {least} are needed. Entries left after "
                    f"each step: {population.explained()}. "
                    + "For an outcome that recurs, see --lookback-days. " * recurs
                    + "A model trained elsewhere can still score these people: see --model."
                )

    @property
    def _least_to_train(self) -> int:
        return LEAST_TO_TRAIN // 2 if self.is_fold else LEAST_TO_TRAIN

    def _split(self, population: Population) -> Population:
        return splits.split(population, self.source.records, self.design, self.seed, self.test_part)

    def _is_unmatched(self, person_ids: np.ndarray) -> np.ndarray:
        return splits.draws(person_ids, self.seed, purpose=3) < _UNMATCHED_SHARE
