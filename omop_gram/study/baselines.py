"""The models to beat, tuned on the same people as ours."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse, special

from omop_gram.gram.arrays import Sequences, blocks
from omop_gram.gram.settings import Settings
from omop_gram.study import logistic, splits
from omop_gram.study.histories import AGE_AND_SEX
from omop_gram.study.reader import Reader
from omop_gram.study.risk_model import Sample
from omop_gram.study.vocabulary import Coded, presence

_TREE_FEATURES = 300  # the commonest nodes
_TREE_DEPTHS = (2, 4)


class _Features:
    """Which nodes a history has, and the chosen columns of its context."""

    def __init__(self, training: Coded, settings: Settings, context: slice, seed: int) -> None:
        self.reader, self.context = Reader.learn(training, settings, seed), context
        self.ancestors = self.reader.vocabulary.read(training.codes, training.hierarchy)
        self.width = len(self.reader.vocabulary.nodes)

    def __call__(self, sequences: Sequences) -> sparse.csr_array:
        lowest, highest, mean, spread = self.reader.context_scale
        context = ((sequences.context.clip(lowest, highest) - mean) / spread)[:, self.context]
        return sparse.hstack([presence(sequences, self.ancestors, self.width), sparse.csr_array(context)], format="csr")


def logistic_regression(training: Sample, test: Coded, seed: int, *, codes_only: bool = False) -> np.ndarray:
    """Risks from the codes, age and sex, with a ridge penalty chosen by five-fold cross-validation."""
    training = training.take(training.thinned(seed))
    context = slice(0) if codes_only else AGE_AND_SEX
    features = _Features(training.histories, Settings(ancestors="none", min_people=1), context, seed)
    folds = splits.folds(training.person_ids, 5, seed)
    weights = logistic.tuned_ridge(features(training.histories.sequences), training.labels, folds).weights
    return _in_blocks(test, lambda part: special.expit(logistic.logits_of(features(part), weights)))


def gradient_boosting(training: Sample, test: Coded, seed: int, *, codes_only: bool = False) -> np.ndarray:
    """Risks from the commonest codes and ancestors and all context. Validation picks the trees' depth and number."""
    from sklearn.ensemble import HistGradientBoostingClassifier  # A second to import, and scoring never needs it.

    training = training.take(training.thinned(seed))
    features = _Features(training.histories, replace(Settings(), min_people=1), slice(0 if codes_only else None), seed)
    matrix = features(training.histories.sequences)
    commonest = np.argsort(-np.array(features.reader.vocabulary.n_people), kind="stable")[:_TREE_FEATURES]
    columns = np.concatenate([commonest, np.arange(features.width, matrix.shape[1])])
    dense, labels = matrix[:, columns].toarray(), training.labels
    fit, held = splits.folds(training.person_ids, 5, seed)[0]
    shared = {"max_iter": 500, "learning_rate": 0.1, "l2_regularization": 10, "max_features": 0.3, "random_state": seed}
    models = [
        HistGradientBoostingClassifier(max_depth=depth, early_stopping=True, n_iter_no_change=15, **shared).fit(
            dense[fit], labels[fit], X_val=dense[held], y_val=labels[held]
        )
        for depth in _TREE_DEPTHS
    ]
    best = max(models, key=lambda model: model.validation_score_[-1])
    rounds = max(int(np.argmax(best.validation_score_)), 1)
    final = HistGradientBoostingClassifier(
        max_depth=best.max_depth, early_stopping=False, **shared | {"max_iter": rounds}
    )
    final.fit(dense, labels)
    return _in_blocks(test, lambda part: final.predict_proba(features(part)[:, columns].toarray())[:, 1])


def _in_blocks(test: Coded, risks: Callable[[Sequences], np.ndarray]) -> np.ndarray:
    return np.concatenate([risks(test.sequences.take(rows)) for rows in blocks(test.sequences.lengths, 100_000)])


BASELINES = {"logistic regression": logistic_regression, "gradient boosting": gradient_boosting}
