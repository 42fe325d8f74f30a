"""One study: its entries split into those who train and those who test, and a model's record on the latter."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from omop_gram.errors import InputError
from omop_gram.gram.settings import Settings
from omop_gram.study.data import splits
from omop_gram.study.data.case_control import matched_population
from omop_gram.study.data.histories import read_histories
from omop_gram.study.data.population import Population, Source, study_population
from omop_gram.study.definition import Design
from omop_gram.study.evaluation.metrics import LEAST_IN_GROUP, evaluate, evaluate_subgroups
from omop_gram.study.models.risk_model import RiskModel, Sample, train_risk_model
from omop_gram.study.models.search import random_search
from omop_gram.study.models.vocabulary import Coded

log = logging.getLogger(__name__)

LEAST_TO_TRAIN = 40  # people with the outcome, and people without
_FEW_CASES = 200
_UNMATCHED_SHARE = 0.3  # of a case-control study's people, who are left for recalibration


@dataclass(frozen=True)
class Experiment:
    source: Source
    design: Design
    seed: int

    @cached_property
    def cohort(self) -> Population:
        return splits.split(study_population(self.source, self.design), self.source.records, self.design, self.seed)

    @cached_property
    def matched(self) -> Population:
        ids = self.source.records.people.person_id.to_numpy()
        parts = np.where(splits.is_held_out(ids, self.seed), 1, np.where(self._is_unmatched(ids), -1, 0))
        matched = matched_population(self.source, self.design, parts, self.seed)
        return splits.split(matched, self.source.records, self.design, self.seed)

    @cached_property
    def training(self) -> Sample:
        if not self.design.case_control:
            return self.baseline_training
        return self.sample(self.matched, ~self.matched.entries.is_test, LEAST_TO_TRAIN, "to train on")

    @cached_property
    def baseline_training(self) -> Sample:
        return self.sample(self.cohort, ~self.cohort.entries.is_test, LEAST_TO_TRAIN, "to train on")

    @cached_property
    def test(self) -> Sample:
        """Always of the unsampled cohort, where the model will be used."""
        return self.sample(self.cohort, self.cohort.entries.is_test, LEAST_IN_GROUP, "to test on")

    def sample(self, population: Population, chosen: pd.Series, least: int, purpose: str) -> Sample:
        entries = population.entries[chosen]
        cases, others = (entries.person[entries.label == label].nunique() for label in (True, False))
        if min(cases, others) < least:
            raise InputError(
                f"Too few {'cases' if cases < least else 'people without the outcome'} {purpose}: there are "
                f"{min(cases, others)}, and at least {least} are needed. Entries left after each step: "
                f"{population.explained()}. A model trained elsewhere can still score these people: see --model."
            )
        records = self.source.records
        histories = Coded(read_histories(records, entries).sequences, records.codes, self.source.hierarchy)
        return Sample(histories, entries.label.to_numpy(), entries.person_id.to_numpy(), entries[["person", "day"]])

    def train(
        self, settings: Settings, trials: int = 0, checkpoints: Path | None = None
    ) -> tuple[RiskModel, pd.DataFrame]:
        """The model and its learning curves. One trained on matched sets is recalibrated on an unsampled cohort."""
        training, _ = self.training, self.test  # Too few test cases should stop us before training, not after.
        if (cases := training.labels.sum()) < _FEW_CASES:
            log.warning("Only %d cases to train on: expect wide intervals, and a model that may not travel.", cases)
        unsampled = self._unsampled() if self.design.case_control else None

        def loss_of(candidate: Settings) -> float:
            return train_risk_model(training, candidate, self.seed, checkpoints)[1].validation_loss.min()

        settings = random_search(settings, trials, self.seed, loss_of)
        model, curve = train_risk_model(training, settings, self.seed, checkpoints)
        return (model.recalibrated(unsampled, by_age_and_sex=True) if unsampled else model), curve

    def evaluate(self, risks: Mapping[str, np.ndarray], sample: Sample) -> pd.DataFrame:
        records, (person, day) = self.source.records, sample.entries.to_numpy().T
        ages, sexes = records.ages(person, day), records.people.sex.to_numpy()[person]
        return evaluate_subgroups(risks, sample.labels, sample.person_ids, ages, sexes)

    def evaluate_on_unseen(self, risks: Mapping[str, np.ndarray]) -> pd.DataFrame:
        """A split by time also tests on latecomers, whom a model with another split may have trained on."""
        rows = splits.is_held_out(self.test.person_ids, self.seed)
        test = self.test.take(np.flatnonzero(rows))
        if min(test.labels.sum(), (~test.labels).sum()) < LEAST_IN_GROUP:
            raise InputError("Too few cases among the people whom neither model trained on to compare the two.")
        found = evaluate({name: each[rows] for name, each in risks.items()}, test.labels, test.person_ids)
        return found.assign(subgroup="all")

    def matched_test(self) -> Sample:
        return self.sample(self.matched, self.matched.entries.is_test, LEAST_IN_GROUP, "in matched sets to test on")

    def evaluate_matched(self, model: RiskModel, name: str) -> pd.DataFrame:
        """The paper's figure. Only ranking means anything in matched sets."""
        if self.matched.entries.query("is_test").label.sum() < LEAST_IN_GROUP:
            return pd.DataFrame()
        test = self.matched_test()
        found = evaluate({name: model.risks(test.histories)}, test.labels, test.person_ids, ("auroc",))
        return found.assign(subgroup="matched sets")

    def _unsampled(self) -> Sample:
        entries = self.cohort.entries
        chosen = ~entries.is_test & self._is_unmatched(entries.person_id.to_numpy())
        return self.sample(self.cohort, chosen, LEAST_TO_TRAIN // 2, "to recalibrate on")

    def _is_unmatched(self, person_ids: np.ndarray) -> np.ndarray:
        return splits.draws(person_ids, self.seed, purpose=3) < _UNMATCHED_SHARE
