"""Which categories of diagnosis a person's next visit will have."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from omop_gram.errors import InputError
from omop_gram.gram.batches import Batch
from omop_gram.gram.scoring import batches, next_visit_probabilities
from omop_gram.gram.sequences import Sequences
from omop_gram.gram.settings import ModelSettings
from omop_gram.gram.tasks import NextVisit
from omop_gram.ragged import Ragged
from omop_gram.study.data import splits
from omop_gram.study.data.histories import read_histories
from omop_gram.study.data.records import NEVER, Meanings, Records, as_dates, by_node
from omop_gram.study.data.source import Source
from omop_gram.study.models import logistic
from omop_gram.study.models.ensemble import Ensemble, train_ensemble
from omop_gram.study.models.reader import Reader
from omop_gram.study.models.vocabulary import Coded

LEAST_PEOPLE = 50  # with two visits
TOP = 10  # labels stored for each person
_CALIBRATION_VISITS = 3000

# For some histories, each batch of them with a score for each packed visit and label.
Scorer = Callable[[Sequences], Iterator[tuple[Batch, np.ndarray]]]


@dataclass(frozen=True)
class NextVisitStudy:
    records: Records
    meanings: Meanings
    categories: Mapping[str, Sequence[str]]  # each code's labels
    label_names: Mapping[str, str]
    seed: int

    @classmethod
    def of(cls, source: Source, ccs: pd.DataFrame, seed: int) -> Self:
        """The labels are the CCS categories in `ccs`; where most codes have none, each code's nearest ancestor."""
        labels = ccs[ccs.kind == "ccs_category"]
        if 2 * len(by_node(labels)) < len(source.records.codes):
            labels = ccs.drop_duplicates(["vocabulary_id", "code"])
        if labels.empty:
            raise InputError("No diagnosis has a category or an ancestor to predict. Is concept_ancestor loaded?")
        names = dict(zip(labels.ancestor, labels.ancestor_name, strict=True))
        return cls(source.records, source.meanings, by_node(labels), names, seed)

    @cached_property
    def everyone(self) -> pd.DataFrame:
        """Each person with a diagnosis, on the `day` of the last."""
        seen = self.records.seen
        ids = self.records.people.person_id.to_numpy()[seen.index]
        return pd.DataFrame({"person": seen.index, "day": seen.latest.to_numpy(), "person_id": ids})

    @cached_property
    def sequences(self) -> Sequences:
        return read_histories(self.records, self.everyone).sequences

    @cached_property
    def parts(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows of `everyone` to train on, and to test on."""
        returns, is_test = self.sequences.lengths > 1, splits.is_held_out(self.everyone.person_id.to_numpy(), self.seed)
        if returns.sum() < LEAST_PEOPLE or (returns & is_test).sum() < 2:
            raise InputError(f"Only {returns.sum()} people have diagnoses on two days: too few to train and test on.")
        return np.flatnonzero(returns & ~is_test), np.flatnonzero(returns & is_test)

    @cached_property
    def labels(self) -> list[str]:
        """Those that training people have."""
        codes = np.unique(self.sequences.take(self.parts[0]).codes().values)
        return sorted({label for code in codes for label in self.categories.get(self.records.codes[code], ())})

    @cached_property
    def visit_labels(self) -> Ragged:
        number = {label: position for position, label in enumerate(self.labels)}
        of_code = [[number[it] for it in self.categories.get(code, ()) if it in number] for code in self.records.codes]
        found = self.sequences.visits.matrix(len(of_code)) @ Ragged.of(of_code).matrix(len(number))
        found.sort_indices()
        return Ragged(found.indptr, found.indices)

    @cached_property
    def frequencies(self) -> np.ndarray:
        return NextVisit(self.but_last(self.parts[0]), self.visit_labels, len(self.labels)).label_counts()

    def but_last(self, rows: np.ndarray) -> Sequences:
        chosen = self.sequences.take(rows)
        return replace(chosen, lengths=chosen.lengths - 1)

    def labels_of(self, visits: np.ndarray) -> np.ndarray:
        return self.visit_labels.take(visits).matrix(len(self.labels)).toarray()

    def seen(self, batch: Batch) -> np.ndarray:
        """For each packed visit, how many of its history's visits so far had each label."""
        counts = self.labels_of(batch.visits)
        for before, first, size in zip(batch.first_at, batch.first_at[1:], batch.sizes[1:], strict=False):
            counts[first : first + size] += counts[before : before + size]
        return counts

    def baselines(self) -> dict[str, Scorer]:
        """Ties in a person's history go to the label that is commoner in training."""
        common = self.frequencies / (self.frequencies.max() + 1)
        codes = Ragged(np.arange(len(self.records.codes) + 1), np.zeros(len(self.records.codes), np.int64))

        def scorer(weight: float) -> Scorer:
            return lambda sequences: (
                (batch, weight * self.seen(batch) + common) for batch in batches(sequences, codes)
            )

        return {"most frequent": scorer(0), "repeat the history": scorer(1)}

    def train(
        self, settings: ModelSettings, seed: int, rows: np.ndarray | None = None, checkpoints: Path | None = None
    ) -> NextVisitModel:
        rows = self.parts[0] if rows is None else rows
        training = Coded(self.but_last(rows), self.meanings)
        reader = Reader.learn(training, settings, seed)
        reader = replace(reader, context_scale=reader.context_scale[:, :0])  # It describes the last visit only.
        ancestors = reader.vocabulary.read(training.meanings)
        task = NextVisit(
            reader.scaled(training.sequences).latest(settings.max_visits), self.visit_labels, len(self.labels)
        )
        folds = splits.folds(self.everyone.person_id.to_numpy()[rows], settings.members, seed)
        ensemble = train_ensemble(task, ancestors, settings, folds, seed, checkpoints)
        model = NextVisitModel(self, settings, reader, ancestors, ensemble, np.zeros(0))

        held_out = task.sequences.take(folds[0][1])
        held_out = held_out.take(np.flatnonzero(held_out.lengths.cumsum() - held_out.lengths < _CALIBRATION_VISITS))
        found = [
            (
                np.column_stack([each.ravel() for each in model.evidence(batch, 1)]),
                self.labels_of(batch.visits + 1).ravel(),
            )
            for batch in batches(held_out, ancestors, ensemble.networks[0].device)
        ]
        columns, answers = (np.concatenate(part) for part in zip(*found, strict=True))
        return replace(model, blend=logistic.exact(columns, answers, np.eye(columns.shape[1])[0], strength=1))


@dataclass(frozen=True)
class NextVisitModel:
    """The softmax shares 1 among the labels, so it is calibrated into each label's own probability."""

    study: NextVisitStudy
    settings: ModelSettings
    reader: Reader
    ancestors: Ragged
    ensemble: Ensemble
    blend: np.ndarray

    def __call__(self, sequences: Sequences) -> Iterator[tuple[Batch, np.ndarray]]:
        for batch in batches(self.reader.scaled(sequences), self.ancestors, self.ensemble.networks[0].device):
            terms = (np.float32(weight) * each for weight, each in zip(self.blend, self.evidence(batch), strict=False))
            yield batch, special.expit(sum(terms) + np.float32(self.blend[-1]))

    def evidence(self, batch: Batch, members: int | None = None) -> list[np.ndarray]:
        """The networks' log shares and, on the linear path, what the person's own visits had."""
        shares = np.log(next_visit_probabilities(self.ensemble.networks[:members], batch) + 1e-12)
        if not self.settings.linear_path:
            return [shares]
        seen = self.study.seen(batch)
        had = (seen > 0).astype(np.float32)
        return [shares, had, had * shares, np.log1p(seen), self.study.labels_of(batch.visits)]

    def likeliest(self) -> Iterator[pd.DataFrame]:
        """The TOP labels of everyone alive, a batch of people at a time."""
        study = self.study
        for batch, probabilities in self(study.sequences.latest(self.settings.max_visits)):
            last = probabilities[batch.last.cpu().numpy()]
            top = np.argsort(-last, 1, kind="stable")[:, :TOP]
            people = study.everyone.iloc[batch.rows.repeat(top.shape[1])]
            rows = {"person_id": people.person_id.to_numpy(), "index_date": as_dates(people.day)}
            rows |= {"rank": np.tile(np.arange(top.shape[1]) + 1, len(top))}
            rows |= {"label": pd.Categorical.from_codes(top.ravel(), study.labels)}
            rows |= {"probability": np.take_along_axis(last, top, 1).ravel().astype(float)}
            yield pd.DataFrame(rows)[study.records.people.death.to_numpy()[people.person] == NEVER]
