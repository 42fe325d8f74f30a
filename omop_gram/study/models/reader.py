"""Turns any warehouse's histories into a model's inputs, using only what the model learned in training."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from omop_gram.gram.sequences import Sequences
from omop_gram.gram.settings import ModelSettings
from omop_gram.study.models.vocabulary import Coded, ModelVocabulary


@dataclass(frozen=True)
class Reader:
    """Context is held within its range in training, so what never varied there has no effect anywhere."""

    vocabulary: ModelVocabulary
    context_scale: np.ndarray  # rows: lowest, highest, mean, spread; no columns for a model of codes only
    visit_range: np.ndarray  # rows: lowest, highest

    @classmethod
    def learn(cls, training: Coded, settings: ModelSettings, seed: int) -> Self:
        used = slice(None if settings.context else 0)
        context = training.sequences.context[:, used].astype(np.float64)
        visits = training.sequences.visit_context[training.sequences.visits_used(), used]
        # A rare flag is not blown up to the spread of a common one.
        scale = [context.min(0), context.max(0), context.mean(0), np.maximum(context.std(0), 0.5)]
        visit_range = np.array([visits.min(0), visits.max(0)], np.float32)
        return cls(ModelVocabulary.learn(training, settings, seed), np.array(scale, np.float32), visit_range)

    def scaled(self, sequences: Sequences) -> Sequences:
        visits = sequences.visit_context[:, : self.visit_range.shape[1]].clip(*self.visit_range.astype(np.float16))
        return replace(sequences, context=self.scaled_context(sequences), visit_context=visits)

    def scaled_context(self, sequences: Sequences) -> np.ndarray:
        lowest, highest, mean, spread = self.context_scale
        return (sequences.context[:, : len(mean)].clip(lowest, highest) - mean) / spread
