"""A calibrated risk: the networks' mean logit and a linear path's, weighed on people whom they did not train on."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse, special

from omop_gram.gram.model import Gram
from omop_gram.gram.scoring import outcome_logits
from omop_gram.gram.sequences import Sequences
from omop_gram.gram.settings import ModelSettings
from omop_gram.gram.tasks import Outcome
from omop_gram.ragged import Ragged
from omop_gram.study.data import splits
from omop_gram.study.data.follow_up import FollowUp
from omop_gram.study.data.histories import AGE_AND_SEX
from omop_gram.study.models import logistic
from omop_gram.study.models.ensemble import train_ensemble
from omop_gram.study.models.reader import Reader
from omop_gram.study.models.vocabulary import Coded, presence

# The most that a linear model or a baseline is fitted on, which bounds their time and memory.
LINEAR_ROWS, LINEAR_VALUES = 100_000, 15_000_000
_LEAST_SLOPE = 0.01
STRETCH = 5


@dataclass(frozen=True)
class Sample:
    histories: Coded
    entries: pd.DataFrame  # person, person_id, day, days and ending
    horizons: tuple[int, ...]  # the main one first

    @cached_property
    def follow_up(self) -> FollowUp:
        return FollowUp.of(self.entries)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.follow_up.cases(self.horizons[0])

    @cached_property
    def unseen(self) -> np.ndarray:
        return self.follow_up.unseen(self.horizons[0])

    @cached_property
    def weights(self) -> np.ndarray:
        return self.follow_up.weights(self.horizons[0])

    @property
    def person_ids(self) -> np.ndarray:
        return self.entries.person_id.to_numpy()

    def take(self, rows: np.ndarray) -> Sample:
        return Sample(self.histories.take(rows), self.entries.iloc[rows], self.horizons)

    def thinned(self, settings: ModelSettings, seed: int) -> np.ndarray:
        """The rows of as many people as have about LINEAR_ROWS, or LINEAR_VALUES codes and ancestors in all."""
        histories, count = self.histories, len(self.labels)
        some = histories.sequences.take(np.linspace(0, count - 1, 200, dtype=int)).codes()
        above = histories.meanings.ancestors if settings.attends else {}
        codes = [{histories.meanings.codes[number] for number in some[row]} for row in range(len(some))]
        nodes = np.mean([len(its.union(*(above.get(code, ()) for code in its))) for its in codes])
        most = min(LINEAR_ROWS, LINEAR_VALUES / max(nodes, 1))
        return np.flatnonzero(splits.draws(self.person_ids, seed, purpose=2) < most / count)


@dataclass(frozen=True)
class RiskModel:
    settings: ModelSettings
    reader: Reader
    networks: list[Gram]
    linear: np.ndarray  # weights of the nodes, the context and 1; none without a linear path
    blend: np.ndarray  # for each horizon, weights of the networks, the linear path, age and sex, and 1
    horizons: tuple[int, ...]  # the main one first

    def ancestors(self, histories: Coded) -> Ragged:
        return self.reader.vocabulary.read(histories.meanings)

    def logits(self, sequences: Sequences, ancestors: Ragged) -> np.ndarray:
        """A column for each horizon. None may undercut a shorter horizon's or exceed a longer one's."""
        scaled = self.reader.scaled(sequences)
        network = outcome_logits(self.networks, scaled.latest(self.settings.max_visits), ancestors)
        columns = [network, self._linear_logits(scaled, ancestors), sequences.context[:, AGE_AND_SEX]]
        logits = logistic.logits_of(np.column_stack(columns), self.blend.T)
        order = np.argsort(self.horizons)
        main = int(order.argmin())
        for outwards, bound in ((order[main:], np.maximum), (order[main::-1], np.minimum)):
            logits[:, outwards] = bound.accumulate(logits[:, outwards], axis=1)
        return logits

    def risks_by_horizon(self, histories: Coded) -> np.ndarray:
        return special.expit(self.logits(histories.sequences, self.ancestors(histories)))

    def risks(self, histories: Coded) -> np.ndarray:
        return self.risks_by_horizon(histories)[:, 0]

    def recalibrated(self, sample: Sample, *, by_age_and_sex: bool = False) -> RiskModel:
        """With new slopes and intercepts. Matching hides the effects of age and sex, which can be put back too."""
        sequences, blend = sample.histories.sequences, []
        extra = sequences.context[:, AGE_AND_SEX] * by_age_and_sex
        each = zip(self.horizons, self.logits(sequences, self.ancestors(sample.histories)).T, self.blend, strict=True)
        for horizon, logits, weights in each:
            slope, *others = _fitted(np.column_stack([logits, extra]), sample.follow_up, horizon, np.eye(5)[0])
            if slope < _LEAST_SLOPE:  # The scores say nothing here, which is no reason to turn their order round.
                slope, others = _LEAST_SLOPE, list(_fitted(extra, sample.follow_up, horizon, np.zeros(4)))
                others[-1] -= slope * logits.mean()
            blend.append(slope * weights + np.array([0, 0, *others]))
        return replace(self, blend=np.array(blend))

    def _linear_logits(self, scaled: Sequences, ancestors: Ragged) -> np.ndarray:
        if not len(self.linear):
            return np.zeros(len(scaled))
        width = len(self.reader.vocabulary.nodes)
        features = (linear_features(block, ancestors, width) for block in scaled.in_blocks(ancestors))
        return np.concatenate([logistic.logits_of(each, self.linear) for each in features])


def linear_features(scaled: Sequences, ancestors: Ragged, width: int) -> sparse.csr_array:
    """The context is stretched, so that the penalty which thousands of codes need hardly touches age or sex."""
    context = sparse.csr_array(STRETCH * scaled.context)
    return sparse.hstack([presence(scaled, ancestors, width), context], format="csr")


def train_risk_model(
    sample: Sample, settings: ModelSettings, seed: int, checkpoints: Path | None = None
) -> tuple[RiskModel, pd.DataFrame]:
    """The model and its learning curves. All that it learns comes from `sample`."""
    histories, labels = sample.histories, sample.labels
    reader = Reader.learn(histories, settings, seed)
    ancestors = reader.vocabulary.read(histories.meanings)
    scaled = reader.scaled(histories.sequences)
    task = Outcome(scaled.latest(settings.max_visits), labels, sample.unseen if sample.unseen.any() else None)
    folds = splits.folds(sample.person_ids, settings.members, seed)
    ensemble = train_ensemble(task, ancestors, settings, folds, seed, checkpoints)

    held_out = np.full((len(labels), 2), np.nan)
    for network, (_, rows) in zip(ensemble.networks, folds, strict=True):
        held_out[rows, 0] = outcome_logits([network], task.sequences.take(rows), ancestors)
    linear, prior = np.zeros(0), np.array([1.0, 0.0])
    if settings.linear_path:
        rows = sample.thinned(settings, seed)
        features = linear_features(scaled.take(rows), ancestors, len(reader.vocabulary.nodes))
        tuned = logistic.tuned_ridge(
            features, labels[rows], sample.unseen[rows], splits.folds(sample.person_ids[rows], 5, seed)
        )
        linear, prior, held_out[rows, 1] = tuned.weights, np.array([0.5, 0.5]), tuned.held_out
    else:
        held_out[:, 1] = 0
    rows = np.flatnonzero(~np.isnan(held_out).any(1))
    follow_up, (main, *others) = FollowUp.of(sample.entries.iloc[rows]), sample.horizons
    columns = np.column_stack([held_out[rows], histories.sequences.context[rows, AGE_AND_SEX] * settings.context])
    *slopes, intercept = _fitted(held_out[rows], follow_up, main, prior, strength=10)
    blend = [np.array([*slopes, *np.zeros(AGE_AND_SEX.stop), intercept])]
    # Death takes more of the old by a longer horizon, so age and sex are weighed anew.
    blend += [_fitted(columns, follow_up, horizon, blend[0][:-1], strength=10) for horizon in others]
    model = RiskModel(settings, reader, ensemble.networks, linear, np.array(blend), sample.horizons)
    return model, ensemble.learning_curve


def _fitted(
    columns: np.ndarray, follow_up: FollowUp, horizon: int, prior: np.ndarray, strength: float = 1
) -> np.ndarray:
    return logistic.exact(columns, follow_up.cases(horizon), prior, strength, unseen=follow_up.unseen(horizon))
